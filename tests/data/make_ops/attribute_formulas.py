"""NumPy formulas that need only the attributes of a node."""

import math

import numpy as np

from .formulas import along, centres, conv_formula, corners, iou, resize_formula


def multibox_detection_formula(a, prob, loc, anchors):
    out, base = np.full((len(prob), prob.shape[2], 6), -1.0), centres(anchors[0])
    nms, topk = a.get("nms_threshold", 0.5), a.get("nms_topk", -1)
    for n, p in enumerate(prob):
        t = loc[n].reshape(-1, 4) * a.get("variances", (0.1, 0.1, 0.2, 0.2))
        box = corners(
            np.concatenate(
                [t[:, :2] * base[:, 2:] + base[:, :2], np.exp(t[:, 2:]) * base[:, 2:]], 1
            )
        )
        rows = np.column_stack(
            [p[1:].argmax(0), p[1:].max(0), box.clip(0, 1) if a.get("clip", True) else box]
        )
        rows = rows[rows[:, 1] >= a.get("threshold", 0.01)]
        if nms > 0:
            rows = rows[np.argsort(-rows[:, 1])]
            for k, r in enumerate(rows):
                if 0 < topk <= k or any(
                    e[0] >= 0
                    and (a.get("force_suppress") or e[0] == r[0])
                    and iou(e[2:], r[2:]) >= nms
                    for e in rows[:k]
                ):
                    r[0] = -1
        out[n, : len(rows)] = rows
    return out * (out[..., :1] >= 0) if 0 < topk < prob.shape[2] else out


def proposal_formula(a, prob, delta, info):
    stride, k, out, plus = a["feature_stride"], prob.shape[1] // 2, [], np.array([0, 0, 1, 1])
    widths = [math.floor((stride**2 // r) ** 0.5 + 0.5) for r in a["ratios"]]
    sizes = [
        np.array([w, math.floor(w * r + 0.5)]) * s
        for w, r in zip(widths, a["ratios"])
        for s in a["scales"]
    ]
    for n, (height, width, zoom) in enumerate(info):
        found, kept, least = [], [], a["rpn_min_size"] * zoom
        for y, x, j in np.ndindex(*prob.shape[2:], k):
            mid, t = np.array([x, y]) * stride + (stride - 1) / 2, delta[n, 4 * j : 4 * j + 4, y, x]
            box = (
                corners(np.r_[mid, sizes[j] - 1]) + t
                if a.get("iou_loss")
                else corners(np.r_[mid + t[:2] * sizes[j], np.exp(t[2:]) * sizes[j] - 1])
            ).clip(0, [width - 1, height - 1] * 2)
            small = (box[2:] - box[:2] + 1 < least).any()
            score = (
                -1
                if small or y >= height // stride or x >= width // stride
                else prob[n, k + j, y, x]
            )
            found.append(np.r_[n, box + small * least * (plus - 0.5), score])
        for r in sorted(found, key=lambda r: -r[5])[: a["rpn_pre_nms_top_n"]]:
            if all(iou(r[1:5] + plus, e[1:5] + plus) <= a.get("threshold", 0.7) for e in kept):
                kept.append(r)
        out += [kept[j % len(kept)] for j in range(a["rpn_post_nms_top_n"])]
    return np.split(np.array(out), [5], 1)[: 1 + a.get("output_score", 0)]


def hat(at, n):
    """Linear interpolation weights over n places."""
    return np.maximum(1 - abs(np.asarray(at)[..., None] - np.arange(n)), 0)


def roi_formula(op):
    """All ROI poolings, one bin at a time; vectors are (y, x)."""

    def formula(a, x, rows, trans=None):
        size, scale, extent = (
            np.broadcast_to(a["pooled_size"], 2),
            a["spatial_scale"],
            np.array(x.shape[2:]),
        )
        g = a.get("group_size", size[0])
        out = np.zeros(
            (
                len(rows),
                a.get(
                    "output_dim", x.shape[1] // (size.prod() if a.get("position_sensitive") else 1)
                ),
                *size,
            )
        )
        for r, ch, *at in np.ndindex(*out.shape):
            lo, hi, at, source = rows[r, 2:0:-1], rows[r, :2:-1], np.array(at), ch
            if op == "max":
                lo, span = (
                    np.round(lo * scale),
                    np.maximum(np.round(hi * scale) - np.round(lo * scale) + 1, 1),
                )
            elif op == "align":
                lo, span = (
                    lo * scale - 0.5 * a.get("aligned", 0),
                    np.maximum((hi - lo) * scale, 0 if a.get("aligned") else 1),
                )
                source = (
                    (ch * size[0] + at[0]) * size[1] + at[1] if a.get("position_sensitive") else ch
                )
            else:
                lo, span = (
                    np.round(lo) * scale - 0.5 * (op == "deformable"),
                    np.maximum((np.round(hi) + 1 - np.round(lo)) * scale, 0.1),
                )
                source = (ch * g + at[0] * g // size[0]) * g + at[1] * g // size[1]
            plane, start, step = x[int(rows[r, 0]), source], lo + at * span / size, span / size
            if op in ("max", "mean"):
                (y0, x0), (y1, x1) = (
                    np.floor(start).astype(int),
                    np.ceil(lo + (at + 1) * span / size).astype(int),
                )
                value = getattr(plane[y0:y1, x0:x1], op)() if plane[y0:y1, x0:x1].size else 0
            else:
                if trans is not None:
                    pair = ch // (out.shape[1] * 2 // trans.shape[1]) * 2
                    start = start + trans[r, [pair + 1, pair], at[0], at[1]] * a["trans_std"] * span
                weights = []
                for s, d, n in zip(start, step, extent):
                    m = a.get("sample_ratio", -1) if op == "align" else a.get("sample_per_part", 1)
                    m = m if m > 0 else math.ceil(d)
                    v = s + (np.arange(m) + 0.5 * (op == "align")) * d / m
                    v = (
                        v[(v >= -1) & (v <= n)]
                        if op == "align"
                        else v[(v >= -0.5) & (v <= n - 0.5)]
                    )
                    weights.append(
                        hat(v.clip(0, n - 1), n).sum(0) / (m if op == "align" else max(len(v), 1))
                    )
                value = weights[0] @ plane @ weights[1]
            out[r, ch, at[0], at[1]] = value
        return out

    return formula


def deformable_formula(a, x, offset, mask, w, b=None):
    (n, _ch), out, kernel = x.shape[:2], offset.shape[2:], a["kernel"]
    offset = offset.reshape(n, -1, *kernel, 2, *out)
    tap, place, weights = np.indices(kernel)[..., None, None], np.indices(out), []
    for k, size in enumerate(x.shape[2:]):
        at = (
            offset[:, :, :, :, k]
            + place[k] * a.get("stride", (1, 1))[k]
            + tap[k] * a.get("dilate", (1, 1))[k]
            - a.get("pad", (0, 0))[k]
        )
        weights.append(
            hat(at, size)
            if mask is not None
            else hat(at.clip(0, size - 1), size) * ((at >= 0) & (at < size))[..., None]
        )
    cols = np.einsum(
        "ngcyx,ngijhwy,ngijhwx->ngcijhw", x.reshape(n, offset.shape[1], -1, *x.shape[2:]), *weights
    )
    cols = cols if mask is None else cols * mask.reshape(n, -1, 1, *kernel, *out)
    y = np.einsum(
        "ngkhw,gok->ngohw",
        cols.reshape(n, a["num_group"], -1, *out),
        w.reshape(a["num_group"], -1, w[0].size),
    )
    return y.reshape(n, -1, *out) + (0 if b is None else along(b, 1, 4))


def correlation_formula(a, x, y):
    k, reach, s1, s2 = a["kernel_size"], a["max_displacement"], a["stride1"], a["stride2"]
    x, y = (np.pad(v, [(0, 0)] * 2 + [(a["pad_size"],) * 2] * 2) for v in (x, y))

    def shifted(v, dy, dx):
        return v[:, :, reach + dy : v.shape[2] - reach + dy, reach + dx : v.shape[3] - reach + dx]

    moves, box = range(-(reach // s2) * s2, reach + 1, s2), np.ones((1, x.shape[1], k, k))
    join = np.multiply if a["is_multiply"] else lambda u, v: abs(u - v)
    return np.concatenate(
        [
            conv_formula(
                join(shifted(x, 0, 0), shifted(y, dy, dx)),
                box / box.size,
                None,
                (s1, s1),
                (1, 1),
                (0, 0),
                1,
            )
            for dy in moves
            for dx in moves
        ],
        1,
    )


def box_decode_formula(a, t, anchors):
    base = centres(anchors) if a.get("format") == "corner" else anchors
    t = t * [a.get(f"std{k}", 1) for k in range(4)]
    return corners(
        np.concatenate(
            [
                t[..., :2] * base[..., 2:] + base[..., :2],
                np.exp(np.minimum(t[..., 2:], a.get("clip", np.inf))) * base[..., 2:],
            ],
            -1,
        )
    )


def topk_formula(a, x):
    axis, flat = (0, x.ravel()) if a.get("axis", -1) is None else (a.get("axis", -1), x)
    order = np.argsort(flat if a.get("is_ascend") else -flat, axis).take(
        range(a.get("k", 1) or flat.shape[axis]), axis
    )
    values, mask = np.take_along_axis(flat, order, axis), np.zeros(flat.shape)
    np.put_along_axis(mask, order, 1, axis)
    return {
        "indices": order,
        "value": values,
        "both": [values, order],
        "mask": mask.reshape(x.shape),
    }[a.get("ret_typ", "indices")]


def sequence_formula(op):
    def formula(a, x, lengths=None):
        rows = x.copy() if a.get("axis") else x.swapaxes(0, 1).copy()
        lengths = [rows.shape[1]] * len(rows) if lengths is None else lengths.astype(int)
        if op == "last":
            return np.stack([r[n - 1] for r, n in zip(rows, lengths)])
        for r, n in zip(rows, lengths):
            r[:] = np.concatenate(
                [r[:n][::-1], r[n:]]
                if op == "reverse"
                else [r[:n], np.full_like(r[n:], a.get("value", 0))]
            )
        return rows if a.get("axis") else rows.swapaxes(0, 1)

    return formula


def image_resize_formula(a, x):
    h, w = x.shape[-3:-1]
    size = (
        a["size"][::-1]
        if isinstance(a["size"], tuple)
        else [n * a["size"] // min(h, w) for n in (h, w)]
        if a.get("keep_ratio")
        else [a["size"]] * 2
    )
    if a.get("interp") == 0:
        return x.take(np.arange(size[0]) * h // size[0], -3).take(
            np.arange(size[1]) * w // size[1], -2
        )
    y = resize_formula(np.moveaxis(x.reshape(-1, h, w, 3), 3, 1), size, False)
    return np.moveaxis(y, 1, 3).reshape(*x.shape[:-3], *size, 3)


def direction(a):
    return 1 if a.get("is_ascend", True) else -1


FORMULAS = {  # op: f(attributes, *variables), used when the builder sets no formula of its own
    "_contrib_MultiBoxDetection": multibox_detection_formula,
    "_contrib_box_decode": box_decode_formula,
    "_contrib_Proposal": proposal_formula,
    "_contrib_MultiProposal": proposal_formula,
    "ROIPooling": roi_formula("max"),
    "_contrib_ROIAlign": roi_formula("align"),
    "_contrib_PSROIPooling": roi_formula("mean"),
    "_contrib_DeformablePSROIPooling": roi_formula("deformable"),
    "_contrib_DeformableConvolution": lambda a, x, offset, *rest: deformable_formula(
        a, x, offset, None, *rest
    ),
    "_contrib_ModulatedDeformableConvolution": deformable_formula,
    "Correlation": correlation_formula,
    "topk": topk_formula,
    "SequenceLast": sequence_formula("last"),
    "SequenceMask": sequence_formula("mask"),
    "SequenceReverse": sequence_formula("reverse"),
    "sort": lambda a, x: direction(a) * np.sort(direction(a) * x, a.get("axis", -1)),
    "argsort": lambda a, x: np.argsort(direction(a) * x, a.get("axis", -1)),
    "argmax": lambda a, x: np.atleast_1d(x.argmax(**a)),
    "argmin": lambda a, x: np.atleast_1d(x.argmin(**a)),
    "tile": lambda a, x: np.tile(x, a["reps"]),
    "repeat": lambda a, x: x.repeat(**a),
    "reverse": lambda a, x: np.flip(x, **a),
    "stack": lambda a, *xs: np.stack(xs, **a),
    "squeeze": lambda a, x: np.atleast_1d(x.squeeze(**a)),
    "diag": lambda a, x: (
        np.diag(x, **a)
        if x.ndim < 3
        else x.diagonal(a.get("k", 0), a.get("axis1", 0), a.get("axis2", 1))
    ),
    "_np_cumsum": lambda a, x: x.cumsum(**a),
    "batch_take": lambda a, x, i: x[np.arange(len(x)), i.astype(int)],
    "one_hot": lambda a, i: np.where(
        i[..., None] == np.arange(a["depth"]), a.get("on_value", 1), a.get("off_value", 0)
    ),
    "norm": lambda a, x: np.atleast_1d(
        (abs(x) ** a.get("ord", 2)).sum(a.get("axis"), keepdims="keepdims" in a)
        ** (1 / a.get("ord", 2))
    ),
    "moments": lambda a, x: [
        np.atleast_1d(f(x, a["axes"], keepdims="keepdims" in a)) for f in (np.mean, np.var)
    ],
    "depth_to_space": lambda a, x: np.einsum(
        "nijchw->nchiwj", x.reshape(len(x), *[a["block_size"]] * 2, -1, *x.shape[2:])
    ).reshape(len(x), -1, *np.multiply(x.shape[2:], a["block_size"])),
    "_image_flip_left_right": lambda a, x: x[:, ::-1],
    "_image_flip_top_bottom": lambda a, x: x[::-1],
    "_image_resize": image_resize_formula,
    "_image_to_tensor": lambda a, x: np.moveaxis(x, -1, -3) / 255,
    "_image_normalize": lambda a, x: (
        (x - np.reshape(a["mean"], (-1, 1, 1))) / np.reshape(a["std"], (-1, 1, 1))
    ),
    "_image_crop": lambda a, x: x[
        ..., a["y"] : a["y"] + a["height"], a["x"] : a["x"] + a["width"], :
    ],
    "_linalg_det": lambda a, x: np.atleast_1d(np.linalg.det(x)),
    "_linalg_inverse": lambda a, x: np.linalg.inv(x),
    "_linalg_potrf": lambda a, x: np.linalg.cholesky(x),
}
