"""The 1,000 classes of ImageNet (ILSVRC 2012).

The ids and names are WordNet's (Princeton University), as chosen by the ImageNet project and listed
in timm (Ross Wightman, Apache 2.0). Each name is the first lemma of its synset.
"""

from functools import cache
from importlib import resources

from nin_keras.labels import Labels


@cache
def imagenet_labels() -> Labels:
    """Returns the classes in the standard order, which is by WordNet id."""
    table = resources.files("nin_keras").joinpath("imagenet_classes.tsv").read_text("utf-8")
    ids, names = zip(*(line.split("\t") for line in table.splitlines()), strict=True)
    return Labels(ids, names)
