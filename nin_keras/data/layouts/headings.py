"""What people call the columns of a table. In each list, the likelier heading comes first."""

import re

PATH = (
    *("path", "filepath", "imagepath", "imgpath", "paths", "filepaths", "file", "filename"),
    *("image", "imagefile", "imagename", "img", "photo", "picture", "imageid", "imgid"),
    "fname",
)
# In a table of boxes, "id" numbers the boxes.
CLASS_PATH, BOX_PATH = (*PATH, "id"), (*PATH, "frame")
LABEL: tuple[str, ...] = ("label", "labels", "class", "classname", "labelname", "category")
LABEL += ("target", "classid", "choice", "klasse", "classe", "clase", "etiqueta")
BOX_LABEL = (
    *("classname", "labelname", "class", "label", "labels", "categoryname", "category"),
    *("name", "classid", "categoryid"),
)
SPLIT = ("split", "set", "subset", "partition")
SCORE = ("score", "confidence", "probability")


def heading(cell: str) -> str:
    """Returns one spelling for "File Name", "file_name" and "filename"."""
    return re.sub(r"[\W_]", "", cell).casefold()
