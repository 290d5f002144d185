from ._abundances import abundances as abundances
from ._confusion import confusion as confusion
from ._crops import crops as crops
from ._cv_metrics import cv_metrics as cv_metrics
from ._learning_curve import learning_curve as learning_curve
from ._model import model as model
from ._probabilities import probabilities as probabilities
from ._suspect_labels import suspect_labels as suspect_labels
