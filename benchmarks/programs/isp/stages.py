"""Building blocks of a small camera ISP."""

import halide as hl

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")


def black_level(raw, black, white):
    f = hl.Func("levelled")
    f[x, y] = hl.max(hl.f32(raw[x, y]) - black, 0.0) / (white - black)
    return f


def hot_pixels(src):
    f = hl.Func("denoised")
    m = hl.max(src[x - 2, y], src[x + 2, y], src[x, y - 2], src[x, y + 2])
    f[x, y] = hl.min(src[x, y], m)
    return f


def demosaic(b):
    """Bilinear, RGGB."""
    cross = (b[x - 1, y] + b[x + 1, y] + b[x, y - 1] + b[x, y + 1]) * 0.25
    diag = (b[x - 1, y - 1] + b[x + 1, y - 1] + b[x - 1, y + 1] + b[x + 1, y + 1]) * 0.25
    horz = (b[x - 1, y] + b[x + 1, y]) * 0.5
    vert = (b[x, y - 1] + b[x, y + 1]) * 0.5
    ex, ey = x % 2 == 0, y % 2 == 0
    r = hl.select(ex & ey, b[x, y], ey, horz, ex, vert, diag)
    g = hl.select(ex == ey, cross, b[x, y])
    bl = hl.select(ex & ey, diag, ey, vert, ex, horz, b[x, y])
    f = hl.Func("rgb")
    f[x, y, c] = hl.mux(c, [r, g, bl])
    return f


def colour_matrix(src, m):
    f = hl.Func("corrected")
    f[x, y, c] = m[0, c] * src[x, y, 0] + m[1, c] * src[x, y, 1] + m[2, c] * src[x, y, 2]
    return f


def tone(src, gamma):
    lut = hl.Func("lut")
    lut[x] = hl.pow(hl.f32(x) / 1023.0, 1.0 / gamma)
    f = hl.Func("toned")
    f[x, y, c] = lut[hl.clamp(hl.i32(src[x, y, c] * 1023.0), 0, 1023)]
    return f


def blur5(src, dx, dy, name):
    f = hl.Func(name)
    taps = [1, 4, 6, 4, 1]
    f[x, y, c] = sum(
        w / 16 * src[x + (i - 2) * dx, y + (i - 2) * dy, c] for i, w in enumerate(taps)
    )
    return f


def unsharp(src, amount):
    soft = blur5(blur5(src, 0, 1, "blur_y"), 1, 0, "blur_x")
    f = hl.Func("sharp")
    f[x, y, c] = src[x, y, c] + amount * (src[x, y, c] - soft[x, y, c])
    return f
