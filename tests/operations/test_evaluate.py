"""`nextbuy evaluate` beside a training."""

from contextlib import nullcontext
from types import SimpleNamespace

import training
from app.cli import evaluate as command


def test_an_evaluation_and_a_training_leave_each_others_files_alone(embedded, monkeypatch):
    registry, folders = embedded.settings.registry(embedded.database), []

    def evaluate(_job, folder, *_):
        folder.mkdir()
        folders.append(folder)
        assert (scratch / "weights").exists()
        registry.sweep_scratch()
        assert folder.exists()
        return {"notes": []}

    monkeypatch.setattr(command, "load_settings", lambda: embedded.settings)
    monkeypatch.setattr(command, "training_job", lambda *_: nullcontext())
    monkeypatch.setattr(training, "evaluate", SimpleNamespace(evaluate=evaluate), raising=False)
    with registry.scratch() as scratch:
        (scratch / "weights").touch()
        command.evaluate(as_json=True)
    assert [folder.parent.exists() for folder in folders] == [False]
