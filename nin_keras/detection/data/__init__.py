"""From annotation files, in any of the usual formats, to photos with boxes."""
