"""A model that keeps a cluster's nodes busy. Actors import this module by name."""

import os
import time

from tests.made_up import GridModel


class HeldModel(GridModel):
    """It insists on a GPU, and notes its node in `folder`. After the first photo it waits until it is released."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def __reduce__(self):
        return HeldModel, (self.folder,)

    def raylets(self, kind):
        """The processes of the nodes on which it has `seen` a photo, or has been `held`."""
        return {int(note.stem) for note in self.folder.glob(f"*.{kind}")}

    def release(self):
        (self.folder / "go").touch()

    def propose(self, data, min_objectness):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        while self.raylets("seen") and not (self.folder / "go").exists():
            (self.folder / f"{os.getppid()}.held").touch()
            time.sleep(0.1)
        (self.folder / f"{os.getppid()}.seen").touch()
        return super().propose(data, min_objectness)
