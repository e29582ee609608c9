"""Cases for the operators of object detection."""

import numpy as np

from .draw import EXACT, PIXELS, SUMS, full, need
from .formulas import centres, corners, iou, softmax
from .layers import window


def boxes(c, lead, centre=False):
    """Boxes in the unit square, crowded enough to overlap."""
    mid, size = c.uniform((*lead, 2), 0.3, 0.7), c.uniform((*lead, 2), 0.2, 0.7)
    return np.concatenate([mid, size] if centre else [mid - size / 2, mid + size / 2], -1)


@full("_contrib_MultiBoxPrior", 12)
def multibox_prior(c):
    a = (
        {}
        if c.i == 0
        else dict(
            sizes=tuple(c.real(0.1, 0.9) for _ in range(c.int(1, 3))),
            ratios=(c.cycle(1, 1, 2.0), 0.5, 3.0)[: c.int(1, 3)],
            **c.some(
                clip=c.flip(0.7),
                steps=(c.real(0.1, 0.4), c.real(0.1, 0.4)),
                offsets=(c.real(0, 1), c.real(0, 1)),
            ),
        )
    )
    _, _, h, w = shape = c.image(1, 4)
    (sy, sx), (oy, ox) = a.get("steps", (1 / h, 1 / w)), a.get("offsets", (0.5, 0.5))
    sizes, ratios = a.get("sizes", [1]), a.get("ratios", [1])
    kinds = [(s, ratios[0]) for s in sizes] + [(sizes[0], r) for r in ratios[1:]]
    out = corners(
        np.array(
            [
                [
                    [(x + ox) * sx, (y + oy) * sy, s * h / w * r**0.5, s / r**0.5]
                    for y in range(h)
                    for x in range(w)
                    for s, r in kinds
                ]
            ]
        )
    )
    c.formula = lambda _: out.clip(0, 1) if a.get("clip") else out
    return c(c.data(shape), **a)


@full("_contrib_MultiBoxDetection", 16)
def multibox_detection(c):
    n, classes, count = c.int(1, 2), c.int(2, 4), c.int(6, 14)
    attrs = c.some(
        clip=c.flip(),
        threshold=c.real(0.1, 0.45),
        nms_threshold=c.real(0.2, 0.6),
        force_suppress=c.flip(0.7),
        variances=(0.1, 0.15, 0.2, 0.25),
    )
    attrs.update(
        c.cycle(
            {},
            {},
            {"nms_topk": c.int(2, 5)},
            {"nms_topk": 400},
            {},
            {"nms_topk": -1},
            {"nms_threshold": 0},
        )
    )
    y = c(
        c.data(softmax(c.uniform((n, classes, count)), 1)),
        c.data((n, count * 4)),
        c.param(boxes(c, (1, count))),
        **attrs,
    )
    if (
        0 < attrs.get("nms_topk", 0) < count
    ):  # rows cut by nms_topk hold leftovers: blank the rows with id -1
        valid = c.node(
            "_greater_equal_scalar", c.node("slice_axis", y, axis=2, begin=0, end=1), scalar=0
        )
        y = c.node("broadcast_mul", y, valid)
    return y


@full("_contrib_box_nms", 24)
def box_nms(c):
    lead = (*c.cycle((c.int(1, 2),), (), (2,), (2, 2), (1,)), c.int(5, 10))
    a = dict(
        c.some(
            overlap_thresh=c.real(0.2, 0.6),
            valid_thresh=c.real(0.01, 0.4),
            topk=c.pick(-1, 3, 5),
            force_suppress=c.flip(),
        ),
        **c.cycle(
            {},
            {"id_index": 0},
            {"id_index": 0, "background_id": c.int(0, 1)},
            {"id_index": 5, "score_index": 4, "coord_start": 0},
            {"id_index": 0, "score_index": 1, "coord_start": 2},
            {"in_format": "center", "out_format": c.pick("center", "corner")},
            {"out_format": "center"},
        ),
    )
    at, score, ident = a.get("coord_start", 2), a.get("score_index", 1), a.get("id_index", -1)
    centre, rows = a.get("in_format") == "center", c.uniform((*lead, c.pick(6, 6, 7)))
    rows[..., at : at + 4], rows[..., score] = boxes(c, lead, centre), c.distinct(lead, -0.1, 1)
    rows[..., 5 if at == 0 else 0] = c.index(lead, 0, 2)
    need(rows[..., at : at + 4].min() > 0)

    def box(r):
        return corners(r[at : at + 4]) if centre else r[at : at + 4]

    def formula(x):
        out = np.full(x.shape, -1.0)
        for image in np.ndindex(*lead[:-1]):
            found, kept = (
                [
                    r
                    for r in x[image]
                    if r[score] > a.get("valid_thresh", 0)
                    and (ident < 0 or r[ident] != a.get("background_id", -1))
                ],
                [],
            )
            for r in sorted(found, key=lambda r: -r[score])[
                : a["topk"] if a.get("topk", -1) > 0 else None
            ]:
                if not any(
                    iou(box(r), box(k)) > a.get("overlap_thresh", 0.5)
                    for k in kept
                    if ident < 0 or a.get("force_suppress") or k[ident] == r[ident]
                ):
                    out[image][len(kept)] = r
                    out[image][len(kept), at : at + 4] = (
                        centres(box(r)) if a.get("out_format") == "center" else box(r)
                    )
                    kept.append(r)
        return out

    c.formula = formula
    return c(c.data(rows), **a)


@full("_contrib_box_iou", 5)
def box_iou(c):
    centre = c.i % 2 == 1
    fix = corners if centre else np.asarray
    c.formula = lambda a, b: iou(fix(a).reshape(a.shape[:-1] + (1,) * (b.ndim - 1) + (4,)), fix(b))
    return c(
        *[c.data(boxes(c, c.ints(c.int(1, 2), 1, 4), centre)) for _ in "ab"],
        **({"format": "center"} if centre else {}),
    )


@full("_contrib_box_encode", 3)
def box_encode(c):
    n, anchors, truths = c.int(1, 2), c.int(3, 6), c.int(1, 3)
    return c(
        c.data(c.index((n, anchors), -1, 1)),
        c.data(c.index((n, anchors), 0, truths - 1)),
        c.data(boxes(c, (n, anchors), False)),
        c.data(boxes(c, (n, truths), False)),
        c.param((4,), -0.2, 0.2),
        c.param((4,), 0.1, 0.3),
    )


@full("_contrib_box_decode", 6)
def box_decode(c):
    count, attrs = (
        c.int(3, 8),
        dict(
            c.cycle({}, {"format": "corner"}, {"format": "center"}), **c.some(clip=c.real(0.1, 0.3))
        ),
    )
    if c.i:
        attrs.update(std0=0.1, std1=c.real(0.1, 0.2), std2=0.2, std3=c.real(0.2, 0.3))
    return c(
        c.data((c.int(1, 2), count, 4)),
        c.param(boxes(c, (1, count), attrs.get("format") != "corner")),
        **attrs,
    )


@full("_contrib_bipartite_matching", 4)
def bipartite_matching(c):
    return c(
        c.data(c.distinct(c.shape(2, 3), 0, 1)),
        threshold=c.real(0.3, 0.7),
        **c.cycle({}, {"is_ascend": True}),
    )


@full("_contrib_Proposal _contrib_MultiProposal", 10, PIXELS)
def proposal(c):
    n, (h, w), stride = c.int(1, 2) if "Multi" in c.entry.op else 1, c.ints(2, 3, 4), c.pick(8, 16)
    scales, ratios = c.pick((1, 2), (2,), (1.5, 3)), c.pick((0.5, 1, 2), (1,), (0.5, 2))
    k = len(scales) * len(ratios)
    need(n * k * h * w < 110)
    front = c.distinct((n, k, h, w), 0, 1)
    info = np.array(
        [[h * stride + c.int(-3, 3), w * stride + c.int(0, 3), c.pick(1, 1.5)] for _ in range(n)]
    )
    return c(
        c.data(np.concatenate([1 - front, front], 1)),
        c.data((n, 4 * k, h, w), -0.4, 0.4),
        c.data(info),
        scales=scales,
        ratios=ratios,
        feature_stride=stride,
        rpn_pre_nms_top_n=c.int(3, k * h * w // 3),
        rpn_post_nms_top_n=c.int(3, 12),
        rpn_min_size=c.pick(1, 4, 6),
        **c.some(threshold=c.real(0.2, 0.6)),
        **c.cycle({}, {"output_score": True}, {"output_score": True}, {"iou_loss": True}),
    )


def rois(c, shape, scale):
    """[batch index, x1, y1, x2, y2] rows; some reach over the right and lower edges."""
    count, extent = c.int(2, 4), np.array(shape[:1:-1]) / scale
    start = c.uniform((count, 2), 0, 0.6) * extent
    return np.concatenate(
        [
            c.index((count, 1), 0, shape[0] - 1),
            start,
            start + c.uniform((count, 2), 0.05, 0.65) * extent,
        ],
        1,
    )


@full("ROIPooling", 10, EXACT)
def roi_pooling(c):
    shape, scale = c.image(5, 8), c.cycle(1.0, 0.5, 0.0625)
    return c(
        c.data(shape),
        c.data(rois(c, shape, scale)),
        pooled_size=c.ints(2, 1, 4),
        spatial_scale=scale,
    )


@full("_contrib_ROIAlign", 16)
def roi_align(c):
    size, scale, sensitive = c.ints(2, 1, 3), c.pick(1.0, 0.5, 0.0625), c.i % 4 == 3
    shape = c.image(4, 6, size[0] * size[1] if sensitive else None)
    return c(
        c.data(shape),
        c.data(rois(c, shape, scale)),
        pooled_size=size,
        spatial_scale=scale,
        **c.cycle({}, {"sample_ratio": 2}, {"sample_ratio": c.pick(-1, 1, 3)}),
        **c.some(aligned=c.flip(0.8)),
        **({"position_sensitive": True} if sensitive else {}),
    )


@full("_contrib_RROIAlign", 4, SUMS)
def rotated_roi_align(c):
    shape = c.image(6, 8)
    rows = np.concatenate(
        [c.index((3, 1), 0, shape[0] - 1), c.uniform((3, 4), 2, 4), c.uniform((3, 1), -90, 90)], 1
    )
    return c(
        c.data(shape),
        c.data(rows),
        pooled_size=c.ints(2, 2, 3),
        spatial_scale=1.0,
        **c.some(sampling_ratio=2),
    )


@full("_contrib_PSROIPooling _contrib_DeformablePSROIPooling", 8)
def psroi_pooling(c):
    group, dim, scale = c.int(2, 3), c.int(1, 2), c.real(0.2, 0.9)
    size, shape = c.cycle(group, group, 4), c.image(4, 6, dim * group * group)
    need(np.prod(shape) < 500)
    rows, attrs = (
        rois(c, shape, scale),
        {"spatial_scale": scale, "output_dim": dim, "pooled_size": size, "group_size": group},
    )
    if "Deformable" not in c.entry.op:
        edges = np.linspace(np.round(rows[:, 1:3]), np.round(rows[:, 3:]) + 1, size + 1) * scale
        need(((abs(edges - np.round(edges)) > 1e-3) | (edges == 0)).all())
        if size == group and c.flip():
            del attrs["group_size"]
        return c(c.data(shape), c.data(rows), **attrs)
    attrs.update(c.some(sample_per_part=c.int(2, 3)))
    if c.i % 4 == 0:
        return c(c.data(shape), c.data(rows), no_trans=True, **attrs)
    return c(
        c.data(shape),
        c.data(rows),
        c.data((len(rows), 2 * c.pick(1, dim), size, size), -1, 1),
        trans_std=c.real(0.05, 0.2),
        **attrs,
        **c.some(part_size=size),
    )


@full("_contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution", 10, SUMS)
def deformable_convolution(c):
    kernel, stride, dilate, pad, attrs = window(c, 2)
    g, dg, n = c.cycle(1, 1, 2), c.cycle(1, 2), c.int(1, 2)
    size = tuple(
        max(d * (k - 1) + 1 - 2 * p, 2) + c.int(1, 3) for k, d, p in zip(kernel, dilate, pad)
    )
    out = tuple(
        (m + 2 * p - d * (k - 1) - 1) // s + 1
        for m, k, s, d, p in zip(size, kernel, stride, dilate, pad)
    )
    taps = dg * kernel[0] * kernel[1]
    need(n * taps * out[0] * out[1] < 220)
    inputs = [c.data((n, c.pick(2, 4), *size)), c.data((n, 2 * taps, *out), -1.5, 1.5)]
    if "Modulated" in c.entry.op:
        inputs.append(c.data((n, taps, *out), 0, 1))
    return c(
        *inputs,
        num_filter=max(g, dg) * c.int(1, 3),
        num_group=g,
        num_deformable_group=dg,
        **attrs,
        **c.some(no_bias=True),
    )
