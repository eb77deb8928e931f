import os


class T:
    cache_cost = 3.0
    crawl = 300
    keep = 256
    fresh = 256
    inner = 0.1
    reach = 0.5
    most = 0.6
    deep = 0.1
    every = 4
    smallest = 600
    mkeep = 128
    mfresh = 48
    minner = 0.1


for _k in os.environ.get("T", "").split():
    _a, _b = _k.split("=")
    setattr(T, _a, eval(_b))
