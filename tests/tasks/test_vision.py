import io
import os
import pickle
import shutil
import tarfile
from contextlib import suppress

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import models

from bract.decisions.observations import read_cases
from bract.federation import init
from bract.proto.errors import BractError
from bract.proto.model_file import task_of
from bract.proto.records import Opening
from bract.tasks import Turn
from bract.tasks.vision.augment import augment
from bract.tasks.vision.images import read_image, size_of
from bract.tasks.vision.options import VisionOptions
from bract.tasks.vision.task import Vision
from own import Federation
from pictures import COLOURS, picture, pictures_config, write_pictures
from support import shared

CPU = torch.device("cpu")


def vision(**options):
    return Vision({"classes": [*COLOURS], "image_size": 32, "weights": "none", "layers": 2} | options)


def prints(part):
    return {row.fingerprint for row in part.rows}


def test_sites_whose_class_folders_differ_learn_one_model_of_them_all(inspected):
    assert task_of(inspected.folder / "model.safetensors").options["classes"] == ["burnt", "mossy", "wet"]
    assert min(site.metrics["accuracy"] for site in inspected.summary.sites.values()) > 0.9


def test_an_unreadable_image_is_named_in_the_summary_and_the_report(inspected):
    (name,) = inspected.summary.sites["a"].cleaning.unreadable
    assert name.endswith("wet/<b>torn.jpg")
    assert "&lt;b&gt;torn.jpg" in (inspected.folder / "report.html").read_text()
    assert b"torn" not in (inspected.folder / "ledger.sqlite").read_bytes()


def test_a_folder_as_people_have_it(tmp_path):
    write_pictures(tmp_path, count=5)
    wet, image = tmp_path / "wet", picture("wet", 50, (300, 70))
    image.save(wet / "WIDE.JPG"), image.convert("L").save(wet / "grey.bmp"), image.convert("P").save(wet / "few.gif")
    picture("wet", 51).convert("CMYK").save(wet / "print.tiff"), picture("wet", 52).convert("RGBA").save(wet / "a.webp")
    (wet / "2024").mkdir(), picture("wet", 53).save(wet / "2024" / "deeper.png")
    for stray in ("notes.txt", "wet/Thumbs.db", "wet/._0.png", ".git/x.png", "__MACOSX/wet/0.png", "empty/readme.md"):
        (tmp_path / stray).parent.mkdir(exist_ok=True, parents=True), (tmp_path / stray).write_text("stray")
    (wet / "cut.png").write_bytes((wet / "0.png").read_bytes()[:900]), (wet / "phone.HEIC").write_text("x")
    picture("wet", 0).save(wet / "copy.bmp"), shutil.copy(wet / "1.png", tmp_path / "burnt" / "other label.png")
    Image.new("RGB", (9, 9)).save(wet / "blank.png")

    data = vision().load(tmp_path, CPU)
    assert len(data.train) + len(data.validation) + len(data.test) == 15 + 6 + 1
    assert vision().cleaning(data).model_dump() == {
        "format": 1,
        "unreadable": [str(wet / "cut.png"), str(wet / "phone.HEIC")],
        "screened": 1,
        "imputed": 0,
        "duplicates": 1,
        "conflicts": 1,
        "small": True,
    }


def test_a_photo_is_turned_upright_and_16_bits_keep_their_contrast(tmp_path):
    image, exif = picture("wet", 0, (48, 32)), Image.Exif()
    exif[0x0112] = 6
    image.save(tmp_path / "upright.png"), image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    assert read_image(tmp_path / "turned.png", (32, 48))[0].tolist() == np.array(image).tolist()
    assert size_of(tmp_path / "turned.png") == size_of(tmp_path / "upright.png") == (32, 48)
    Image.fromarray(np.tile(np.arange(7000, 7256, dtype=np.uint16), (32, 1))).save(tmp_path / "thermal.tiff")
    assert read_image(tmp_path / "thermal.tiff", (32, 256))[0][0, :, 0].tolist() == [*range(256)]


@given(st.sampled_from(["png", "jpeg", "gif", "tiff", "bmp"]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_gives_pixels_or_is_unreadable(tmp_path, kind, at, noise):
    picture("wet", 0, (8, 8)).save(file := io.BytesIO(), kind)
    (tmp_path / "a").write_bytes(file.getvalue()[:at] + noise + file.getvalue()[at + len(noise) :])
    with suppress(OSError):
        assert read_image(tmp_path / "a", (32, 40))[0].shape == (32, 40, 3)


def test_an_image_falls_in_the_same_part_at_every_site_and_size(tmp_path):
    one = vision().load(write_pictures(tmp_path / "one", count=40), CPU)
    other = vision(image_size=48).load(write_pictures(tmp_path / "other", count=40, start=20), CPU)
    assert prints(one.test) & prints(other.test)
    assert not (prints(one.test) | prints(one.validation)) & prints(other.train)


def test_folders_for_training_and_test_are_kept_to_and_share_no_image(tmp_path):
    write_pictures(tmp_path / "Train", count=30), write_pictures(tmp_path / "test", count=10, start=25)
    data = vision().load(tmp_path, CPU)
    assert (len(data.train) + len(data.validation), len(data.test)) == (75, 30)
    assert len(data.validation) > 0


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        (["0.png"], "no image in a class folder"),
        (["set/wet/0.png", "set/burnt/0.png"], "could be a class or hold the classes"),
        (["train/wet/0.png", "wet/1.png"], "mix parts and classes"),
        (["wet/0.png", "rusty/0.png"], "class 'rusty' in the data, which task.classes lacks"),
        ([], "Cannot read the folder"),
    ],
)
def test_a_wrong_folder_is_explained(tmp_path, layout, words):
    for name in layout:
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        picture("wet", 0).save(tmp_path / "data" / name)
    with pytest.raises(BractError, match=words):
        vision().load(tmp_path / "data", CPU)


def test_a_folder_that_may_not_be_read_is_named(tmp_path, monkeypatch):
    def forbidden(path):
        raise PermissionError(13, "Permission denied", os.fspath(path))

    task = vision()
    model = task.model()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", forbidden)
        for use in (lambda: task.predict(model, tmp_path, CPU), lambda: read_cases(tmp_path, {}, {})):
            with pytest.raises(BractError, match=r"Cannot read the folder .*: Permission denied"):
                use()


def test_a_real_hub_must_be_told_the_classes(tmp_path):
    with pytest.raises(BractError, match="List every site's classes"):
        init(tmp_path / "hub", host="localhost", config=pictures_config(tmp_path))


def test_augmentation_crops_rotates_and_flips_each_image_its_own_way():
    def drawn(image, **options):
        torch.manual_seed(0)
        still = {"crop": 0, "rotate": 0, "flip": "none"}
        return augment(image.expand(200, 1, -1, -1), VisionOptions(**still | options))[:, 0]

    across = torch.arange(64.0).expand(32, 64)
    assert torch.allclose(drawn(across), across, atol=1e-4)
    assert {round(float(image[0, 0])) for image in drawn(across, flip="horizontal")} == {0, 63}
    assert torch.allclose(drawn(across, flip="vertical"), across, atol=1e-4)
    widths = (cropped := drawn(across, crop=0.5))[:, 16, 40] - cropped[:, 16, 30]
    assert (widths.min(), widths.max()) == pytest.approx((5, 10), abs=0.2)
    turned = drawn(across, rotate=30)
    along, down = turned[:, 16, 33] - turned[:, 16, 32], turned[:, 17, 32] - turned[:, 16, 32]
    assert torch.allclose(along.hypot(down), torch.ones(200), atol=1e-3)
    assert down.atan2(along).rad2deg().abs().max() == pytest.approx(30, abs=1)


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_the_hubs_weights_load_into_torchvisions_network(backbone):
    from huggingface_hub import hf_hub_download

    try:
        published = safetensors.torch.load_file(hf_hub_download(f"timm/{backbone}.a1_in1k", "model.safetensors"))
    except Exception as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    state = Vision({"classes": [*COLOURS], "backbone": backbone}).model().state_dict()
    models.get_model(backbone, num_classes=3).load_state_dict(state)
    assert all(
        torch.equal(state[key], published[key]) for key in state if key.endswith("weight") and key != "fc.weight"
    )


def test_vgg19_loads_from_a_local_file_and_trains_past_its_frozen_blocks(tmp_path):
    features = models.vgg.make_layers(models.vgg.cfgs["E"])
    torch.save({f"features.{key}": tensor for key, tensor in features.state_dict().items()}, tmp_path / "vgg.pth")
    task = vision(backbone="VGG-19", weights=str(tmp_path / "vgg.pth"), layers=5, frozen=4)
    model, inputs = task.model(), torch.randn(2, 3, 32, 32)
    assert torch.allclose(model.features(inputs), features(inputs), atol=1e-6)
    task.train(model, task.load(write_pictures(tmp_path / "data", count=2), CPU), Turn(0.1, 0.2))
    moved = [
        index for index in (0, 25, 28, 34) if not torch.equal(model.features[index].weight, features[index].weight)
    ]
    assert moved == [28, 34]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the file was run",)


@pytest.mark.filterwarnings("ignore")
def test_wrong_weights_are_explained_and_never_run(tmp_path):
    (tmp_path / "bomb.pth").write_bytes(pickle.dumps(Bomb()))
    safetensors.torch.save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    cases = {"bomb.pth": "not a file of plain weights", "other.safetensors": "do not fit", "gone.pt": "no file"}
    for name, words in cases.items():
        with pytest.raises(BractError, match=words):
            vision(weights=str(tmp_path / name)).model()
    with pytest.raises(BractError, match="neither a hub's name nor a file's"):
        vision(weights="resnet18").model()


def test_a_download_that_fails_without_a_word_is_explained(monkeypatch):
    def silent(*_):
        raise TimeoutError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", silent)
    with pytest.raises(BractError, match="from Hugging Face: TimeoutError"):
        vision(weights="nobody/nothing").model()


def test_frozen_layers_and_their_statistics_never_change_or_travel(tmp_path):
    safetensors.torch.save_file(models.resnet18().state_dict(), tmp_path / "own.safetensors")
    run = Federation(pictures_config(tmp_path, weights="own.safetensors", frozen=1), rounds=1)
    sent = {key for key in run.state if not key.startswith(("conv1", "bn1"))}
    assert run.rounds[0][Opening].parameters == sum(run.state[key].numel() for key in sent)
    for state in (run.state, run.trained[1]["a"]):
        assert {key for key in state if not torch.equal(state[key], run.before[1][key])} == sent


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu_it_learns_in_mixed_precision(tmp_path):
    task, gpu, seen = vision(epochs=10), torch.device("cuda"), set()
    model, data = task.model().to(gpu), task.load(write_pictures(tmp_path), gpu)
    model.conv1.register_forward_hook(lambda layer, inputs, output: seen.add(output.element_size()))
    task.train(model, data, Turn(0, 1))
    assert seen == {2}
    assert task.metrics(model.eval(), data)["accuracy"] > 0.9


def test_the_solar_modules_read_as_published_and_no_test_image_is_trained_on(tmp_path):
    with tarfile.open(shared("ir_solar/ir_solar.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    found = Vision({}).survey([tmp_path / "ir_solar"])
    assert (len(found["classes"]), found["image_size"]) == (12, [64, 40])
    data = Vision(found).load(tmp_path / "ir_solar", CPU)
    cleaning, parts = Vision(found).cleaning(data), [*map(prints, (data.train, data.validation, data.test))]
    assert (cleaning.duplicates + cleaning.conflicts, cleaning.conflicts) == (22, 6)
    assert sum(map(len, parts)) == len(set.union(*parts)) == 20_000 - 22
