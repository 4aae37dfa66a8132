"""Attention heads of a transformer: scores, a softmax of each row, the weighted sum and a GELU."""

import halide as hl
import numpy as np

HEADS, TOKENS, DEPTH = 8, 384, 64


def build(schedule="cpu"):
    rng = np.random.default_rng(45)

    def noise(*shape):
        return hl.Buffer(rng.standard_normal((HEADS, *shape), np.float32)).copy()

    queries, keys, values = noise(TOKENS, DEPTH), noise(DEPTH, TOKENS), noise(TOKENS, DEPTH)
    k, q, d, h, ko, qo, qi, lane = hl.vars("k q d h ko qo qi lane")
    names = "dot", "scores", "peaks", "peak", "weights", "totals", "total", "mixed", "attended"
    dot, scores, peaks, peak, weights, totals, total, mixed, attended = (hl.Func(n) for n in names)
    depth, token = hl.RDom([(0, DEPTH)]), hl.RDom([(0, TOKENS)])
    vector, lanes = hl.RDom([(0, TOKENS // 16)]), hl.RDom([(0, 16)])

    dot[k, q, h] = hl.f32(0)
    dot[k, q, h] += queries[depth.x, q, h] * keys[k, depth.x, h]
    scores[k, q, h] = dot[k, q, h] * 0.125
    peaks[lane, q, h] = hl.f32(-1e30)
    peaks[lane, q, h] = hl.max(peaks[lane, q, h], scores[16 * vector.x + lane, q, h])
    peak[q, h] = hl.f32(-1e30)
    peak[q, h] = hl.max(peak[q, h], peaks[lanes.x, q, h])
    weights[k, q, h] = hl.exp(scores[k, q, h] - peak[q, h])
    totals[lane, q, h] = hl.f32(0)
    totals[lane, q, h] += weights[16 * vector.x + lane, q, h]
    total[q, h] = hl.f32(0)
    total[q, h] += totals[lanes.x, q, h]
    mixed[d, q, h] = hl.f32(0)
    mixed[d, q, h] += weights[token.x, q, h] * values[d, token.x, h]
    mean = mixed[d, q, h] * (1 / total[q, h])
    attended[d, q, h] = mean / (1 + hl.exp(hl.f32(-1.702) * mean))
    attended.bound(d, 0, DEPTH)

    if schedule == "cpu":
        attended.split(q, qo, qi, 6).vectorize(d, 16).unroll(d).parallel(h)
        scores.compute_at(attended, qo).split(k, ko, k, 64).reorder(k, q, ko)
        scores.vectorize(k, 16).unroll(k).unroll(q)
        dot.compute_at(scores, ko).vectorize(k, 16).unroll(k).unroll(q)
        dot.update().reorder(k, q, depth.x).vectorize(k, 16).unroll(k).unroll(q)
        weights.compute_at(attended, qo).vectorize(k, 16)
        for partial, whole in ((peaks, peak), (totals, total)):
            partial.compute_at(whole, q).vectorize(lane).update().vectorize(lane)
            whole.compute_at(attended, qo).update().atomic().vectorize(lanes.x)
        mixed.compute_at(attended, qo).vectorize(d, 16).unroll(d).unroll(q)
        mixed.update().reorder(d, q, token.x).vectorize(d, 16).unroll(d).unroll(q)
    return hl.Pipeline(attended), [hl.Buffer(hl.Float(32), [DEPTH, TOKENS, HEADS])]
