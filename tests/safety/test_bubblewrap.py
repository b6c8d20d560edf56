from orkas_host.safety.confinement.bubblewrap import Bubblewrap
from orkas_host.safety.confinement.cell import Cell, Handles
from orkas_host.safety.sandbox.paths import Access, Sandbox


def test_a_hidden_folder_is_sealed_at_once_unless_something_is_mounted_in_it(tmp_path):
    plain, holder, inner = (tmp_path / name for name in ("plain", "holder", "holder/inner"))
    for folder in (plain, inner):
        folder.mkdir(parents=True)
    rules = {"/": Access.WRITE, str(plain): Access.NONE, str(holder): Access.NONE, str(inner): Access.READ}
    with Handles() as handles:
        launch = Bubblewrap("bwrap", 0).prepare(Cell(Sandbox(rules), "/", str(tmp_path), True), handles)
    words = " ".join(launch.before_keeper)
    assert f"--tmpfs {plain} --remount-ro {plain} " in words
    assert words.index(f" {inner} ") < words.index(f"--remount-ro {holder} ")
