"""Cases for warping and the image operators."""

import numpy as np

from .creation import simple
from .draw import EXACT, PIXELS, full


def affine(c, n):
    return np.array([1, 0, 0, 0, 1, 0]) + c.uniform((n, 6), -0.4, 0.4)


def affine_grid(theta, size):
    y, x = np.meshgrid(*[np.linspace(-1, 1, n) for n in size], indexing="ij")
    return np.einsum("nij,jhw->nihw", theta.reshape(-1, 2, 3), np.stack([x, y, np.ones(size)]))


def sample_formula(x, grid):
    wx, wy = (
        np.maximum(1 - abs((grid[:, k, ..., None] + 1) * (n - 1) / 2 - np.arange(n)), 0)
        for k, n in enumerate(x.shape[:1:-1])
    )
    return np.einsum("ncyx,nhwy,nhwx->nchw", x, wy, wx)


@full("GridGenerator", 6)
def grid_generator(c):
    size = c.ints(2, 2, 5)
    if c.i % 2:
        return c(c.data((c.int(1, 2), 2, *size)), transform_type="warp")
    c.formula = lambda theta: affine_grid(theta, size)
    return c(c.data(affine(c, c.int(1, 2))), transform_type="affine", target_shape=size)


@full("BilinearSampler", 6)
def bilinear_sampler(c):
    shape, c.formula = c.image(), sample_formula
    return c(c.data(shape), c.data((shape[0], 2, *c.ints(2, 2, 5)), -1.4, 1.4))


@full("SpatialTransformer", 6)
def spatial_transformer(c):
    shape, size = c.image(), c.ints(2, 2, 5)
    c.formula = lambda x, theta: sample_formula(x, affine_grid(theta, size))
    return c(
        c.data(shape),
        c.data(affine(c, shape[0])),
        target_shape=size,
        transform_type="affine",
        sampler_type="bilinear",
    )


@full("Correlation", 8)
def correlation(c):
    shape, k, reach = (1, *c.image(5, 7)[1:]), c.pick(1, 1, 3), c.int(1, 2)
    return c(
        c.data(shape),
        c.data(shape),
        kernel_size=k,
        max_displacement=reach,
        stride1=c.int(1, 2),
        stride2=c.pick(1, reach),
        pad_size=c.int(reach - 1 + k // 2, reach + k // 2),
        is_multiply=c.i % 3 > 0,
    )


def picture(c, dtype="float32"):
    return c.cast(c.data(c.index(c.cycle((), (2,)) + c.ints(2, 4, 6) + (3,), 0, 255)), dtype)


simple(
    "full",
    4,
    _image_to_tensor=lambda c: c(picture(c, c.cycle("float32", "uint8", "uint8", "float32"))),
    _image_normalize=lambda c: c(
        c.data((*c.cycle((), (2,)), 3, *c.ints(2, 2, 4)), 0, 1),
        **{
            key: tuple(c.real(0.2, 0.6) for _ in range(1 if c.i == 2 else 3))
            for key in ("mean", "std")
        },
    ),
    _image_crop=lambda c: c(
        picture(c), x=c.int(0, 1), y=c.int(0, 2), width=c.int(1, 3), height=c.int(1, 2)
    ),
)
simple(
    "full",
    2,
    EXACT,
    **{
        "_image_flip_" + way: lambda c: c(c.data((2 * c.int(1, 3), 2 * c.int(1, 3), 3)))
        for way in ("left_right", "top_bottom")
    },
)


@full("_image_resize", 8, PIXELS)
def image_resize(c):
    return c(
        picture(c),
        **c.cycle(
            {"size": c.ints(2, 2, 9)},
            {"size": c.ints(2, 2, 9), "interp": 1},
            {"size": c.int(3, 8), "keep_ratio": True},
            {"size": c.int(3, 8)},
            {"size": (7, 11), "interp": 0},
        ),
    )


@full("_cvimresize", 5, PIXELS)
def cv_resize(c):
    return c(c.data((*c.ints(2, 3, 6), 3), 0, 255), w=c.int(2, 7), h=c.int(2, 7), interp=c.i)


@full("_cvcopyMakeBorder", 10, EXACT)
def cv_border(c):
    picture = c.data(c.index((*c.ints(2, 2, 3), c.pick(1, 3, 4)), 0, 255))
    colour = {"value": 114.6} if c.i < 5 else {"values": (300, 2.5, -3, 4)}
    return c(
        c.cast(picture, c.cycle("uint8", "float32")),
        **dict(zip(("top", "bot", "left", "right"), c.ints(4, 0, 4))),
        type=c.i % 5,
        **colour,
    )
