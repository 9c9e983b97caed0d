"""Time and money, as people read them."""


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else "{} min {} s".format(*divmod(int(seconds), 60))


def dollars(cost: float) -> str:
    return f"${cost:.{4 if 0 < cost < 0.1 else 2}f}"
