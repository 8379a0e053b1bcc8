"""The direction of a Muon update (Jordan et al., 2024), sized like AdamW's (Liu et al., 2025)."""

import functools
import math

import tensorflow as tf

# Jordan's odd polynomial. Five rounds take all but the least singular values to about 0.7 to 1.2.
COEFFICIENTS = (3.4445, -4.775, 2.0315)
# In two goes, since rounding errors grow twelvefold in each round of one, and a GPU's are large.
ROUNDS = (2, 3)
# Of a typical AdamW update, so that one rate suits both.
ROOT_MEAN_SQUARE = 0.2


def suits_muon(weight: tf.Variable) -> bool:
    """Whether it is shaped like an image convolution's kernel with several filters."""
    return weight.shape.rank == 4 and weight.shape[-1] > 1


def orthogonalized(update: tf.Tensor) -> tf.Tensor:
    """Evens out the singular values of the matrix that has a column for each filter."""
    x = tf.reshape(update, [-1, update.shape[-1]])
    is_wide = x.shape[0] < x.shape[1]
    x = tf.math.l2_normalize(tf.transpose(x) if is_wide else x, epsilon=1e-24)
    for rounds in ROUNDS:
        x @= _evening_matrix(tf.matmul(x, x, transpose_a=True), rounds)
    x *= ROOT_MEAN_SQUARE * math.sqrt(x.shape[0])
    return tf.reshape(tf.transpose(x) if is_wide else x, update.shape)


def _evening_matrix(gram: tf.Tensor, rounds: int) -> tf.Tensor:
    """Returns the product of the rounds' polynomials of the Gram matrix, which is far smaller."""
    first, third, fifth = COEFFICIENTS
    identity, factors = tf.eye(gram.shape[0], dtype=gram.dtype), []
    for _ in range(rounds):
        factors.append(first * identity + third * gram + fifth * (gram @ gram))
        gram = factors[-1] @ gram @ factors[-1]
    return functools.reduce(tf.matmul, factors)
