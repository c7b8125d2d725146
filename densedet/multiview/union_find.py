"""Union-find."""

from collections import defaultdict


class Groups:
    """The numbers below `count`, each in a group of its own at first."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def of(self, member: int) -> int:
        """The least member of its group."""
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def join(self, one: int, other: int) -> int:
        least, greatest = sorted((self.of(one), self.of(other)))
        self._parents[greatest] = least
        return least

    def members(self) -> list[list[int]]:
        groups = defaultdict(list)
        for member in range(len(self._parents)):
            groups[self.of(member)].append(member)
        return list(groups.values())
