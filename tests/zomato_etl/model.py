"""The expected content of the tables, as plain dictionaries."""

from collections import defaultdict

from tests.zomato_etl.support import build_restaurants


class TableModel:
    """`files` has the restaurant ids of each (filedate, file stem)."""

    def __init__(self):
        self.files, self._earlier_states = {}, []

    def load_files(self, new_files):
        files = dict(self.files)
        for (filedate, stem), ids in new_files.items():
            is_copy = any(
                key[0] == filedate and other_ids == ids for key, other_ids in files.items()
            )
            if (filedate, stem) in files or not is_copy:
                files[filedate, stem] = ids
        self._change_to(files)

    def withdraw_input(self, filedate, stem):
        self._change_to(
            {
                key: ids
                for key, ids in self.files.items()
                if key[0] != filedate or stem not in ("", key[1])
            }
        )

    def roll_back(self):
        self.files = self._earlier_states.pop()

    def get_ids_by_filedate(self):
        ids_by_filedate = defaultdict(list)
        for (filedate, _), ids in self.files.items():
            ids_by_filedate[filedate] += ids
        return ids_by_filedate

    def _change_to(self, files):
        if files != self.files:
            self._earlier_states.append(self.files)
            self.files = files


def choose_delivery(rng, workspace):
    """Write one or two files to source/json, from few names and contents so that both repeat."""
    keys = [
        (filedate, stem) for filedate in ("20200101", "20200102") for stem in ("north", "south")
    ]
    files = {
        key: rng.choices(range(4), k=rng.randint(1, 2))
        for key in sorted(rng.sample(keys, rng.randint(1, 2)))
    }
    for (filedate, stem), ids in files.items():
        workspace.deliver_files(f"{stem}_{filedate}.json", *build_restaurants(*ids))
    return files
