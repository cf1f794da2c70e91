"""The endless sampler with which YOLO's and timm's loaders keep their workers between epochs."""


class Repeating:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler
