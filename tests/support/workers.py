"""Divides the tests among the workers, so that usually only the first needs a sandbox and its fleets.

The files stand in one row: those that use the sandbox, the plain ones, those that synthesize stacks, and the
other slow ones. The first worker starts at the front, the others at the back, and they meet in the middle,
where the quick suite has its short files. So the files that mostly wait run first, while other work can use
the time.
"""

import os

import pytest
from xdist.scheduler import LoadFileScheduling

FIRST = "gw0"


class FromBothEnds(LoadFileScheduling):
    def _assign_work_unit(self, node):
        if node.gateway.id != FIRST:
            self.workqueue.move_to_end(next(reversed(self.workqueue)), last=False)
        super()._assign_work_unit(node)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    if config.getoption("dist") != "loadfile":
        return None
    config.option.loadscopereorder = False
    return FromBothEnds(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    # The first worker has the longest way, so the others yield to it.
    if config.workerinput["workerid"] != FIRST:
        os.nice(5)
    in_sandbox = {item.path for item in items if "shared_sandbox" in item.fixturenames}
    slow = {item.path for item in items if item.get_closest_marker("slow")}

    def place(item):
        if item.path in in_sandbox:
            return 0 if item.path in slow else 1
        synthesizes = item.path.parent.name == "stacks"
        if item.path in slow:
            return 4 if synthesizes else 5
        return 3 if synthesizes else 2

    items.sort(key=place)
