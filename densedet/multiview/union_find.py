"""Disjoint sets of numbers."""

from collections import defaultdict


class UnionFind:
    """The numbers below `count`, each in a group of its own at first."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def find(self, member: int) -> int:
        """The least member of its group."""
        parents = self._parents
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    def union(self, one: int, other: int) -> int:
        """The least member of the two groups, which are now one."""
        least, greatest = sorted((self.find(one), self.find(other)))
        self._parents[greatest] = least
        return least

    def groups(self) -> list[list[int]]:
        groups = defaultdict(list)
        for member in range(len(self._parents)):
            groups[self.find(member)].append(member)
        return list(groups.values())
