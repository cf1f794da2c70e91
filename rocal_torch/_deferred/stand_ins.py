"""The metaclass of lazy values, whose classes compare equal to the real ones."""


class StandIn(type):
    """Makes a class equal to its `real_class`.

    Libraries and programs look up `type(value)` in dicts, as torchvision does for `fill` and
    `dtype`. They would otherwise silently take the default for a lazy value.
    """

    real_class: type

    def __eq__(cls, other: object) -> bool:
        return cls.real_class is (other.real_class if isinstance(other, StandIn) else other)

    def __hash__(cls) -> int:
        return hash(cls.real_class)
