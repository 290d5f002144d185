"""The adapters against the real libraries, with tiny models trained here. Pretrained weights are not covered."""

import numpy as np
import pytest
from cell_images import f1, segmented
from scipy import ndimage
from skimage.draw import disk

from fluoroforest._imaging.segment.cellpose_stardist import _load_cellpose

pytestmark = pytest.mark.slow


def discs(side, seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros((side, side), np.int32)
    for i, corner in enumerate(np.ndindex(side // 36, side // 36), 1):
        mask[disk(36 * np.array(corner) + rng.uniform(14, 22, 2), rng.uniform(10, 13))] = i
    return (ndimage.gaussian_filter(0.9 * (mask > 0), 1) + rng.normal(0.05, 0.02, mask.shape)).astype("f4"), mask


def check_finds_discs(method, model):
    image, mask = discs(290, seed=99)
    raw = (500 + 3000 * image[None]).astype(np.uint16)
    whole, tiled = segmented(raw, method, model=model), segmented(raw, method, model=model, tile_size=150, overlap=40)
    assert f1(mask, whole) > 0.95
    assert f1(whole, tiled) > 0.98
    return raw, mask


def test_cellpose(tmp_path, monkeypatch):
    pytest.importorskip("cellpose")
    import torch
    from cellpose import dynamics, models, vit
    from segment_anything.modeling import ImageEncoderViT

    # Cellpose builds its network from this registry, whose own entry has 300 million weights.
    class Tiny:
        def __init__(self, checkpoint):
            self.image_encoder = ImageEncoderViT(embed_dim=32, depth=0, out_chans=64)

    monkeypatch.setitem(vit.sam_model_registry, "vit_l", Tiny)
    torch.manual_seed(0)
    net = vit.CPSAM(rdrop=0)
    net.encoder.pos_embed.requires_grad = False
    image, mask = discs(256, seed=0)
    flows = dynamics.labels_to_flows([mask])[0]
    example = torch.tensor(np.stack([image, *(5 * flows[-2:]), mask > 0]), dtype=torch.float32)
    optimizer = torch.optim.Adam([weight for weight in net.parameters() if weight.requires_grad], 3e-3)
    for _ in range(500):
        shifted = example.roll(torch.randint(256, (2,)).tolist(), (1, 2))
        (out,) = net(shifted[None, :1])[0]
        loss = torch.nn.functional.mse_loss(out[:2], shifted[1:3])
        loss += torch.nn.functional.binary_cross_entropy_with_logits(out[2], shifted[3])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    net.save_model(tmp_path / "tiny")

    raw, mask = check_finds_discs("cellpose", tmp_path / "tiny")
    loaded = models.CellposeModel(pretrained_model=str(tmp_path / "tiny"))
    with_membrane = np.concatenate([raw, 0 * raw])
    assert f1(mask, segmented(with_membrane, "cellpose", model=loaded, membrane="M1", diameter=30)) > 0.95
    assert not segmented(raw, "cellpose", model=loaded, options={"cellprob_threshold": 1e6}).any()
    assert models.normalize_default["normalize"]
    own = _load_cellpose(str(tmp_path / "tiny"))
    assert own.gpu or next(own.net.parameters()).dtype == torch.float32
    with pytest.raises(ValueError, match=r"no model 'cpsamm'.*cpsam"):
        segmented(raw, "cellpose", model="cpsamm")


def test_cellpose_is_given_what_it_would_have_scaled_itself():
    transforms = pytest.importorskip("cellpose.transforms")
    raw, seen = (500 + 3000 * discs(200, seed=1)[0][None]).astype(np.uint16), []

    class Recorder:
        def eval(self, stains, **options):
            seen.append(stains)
            return [np.zeros(stains.shape[1:], int)]

    segmented(raw, "cellpose", model=Recorder())
    np.testing.assert_allclose(seen[0][0], transforms.normalize_img(raw[0, ..., None].astype("f4"))[..., 0], atol=1e-4)


def test_stardist(tmp_path, monkeypatch):
    pytest.importorskip("stardist")
    import keras
    from csbdeep.models import pretrained
    from stardist.models import Config2D, StarDist2D

    keras.utils.set_random_seed(0)
    network = {"n_rays": 16, "grid": (2, 2), "unet_n_depth": 2, "unet_n_filter_base": 8, "net_conv_after_unet": 16}
    training = {"train_patch_size": (64, 64), "train_learning_rate": 3e-3, "train_tensorboard": False}
    model = StarDist2D(Config2D(**network, **training), name="tiny", basedir=tmp_path)
    images, masks = zip(*(discs(144, seed) for seed in range(4)), strict=True)
    model.train(images, masks, validation_data=(images[:1], masks[:1]), epochs=1, steps_per_epoch=400)

    raw, mask = check_finds_discs("stardist", tmp_path / "tiny")
    doubled = raw.repeat(2, 1).repeat(2, 2), mask.repeat(2, 0).repeat(2, 1)
    assert f1(doubled[1], segmented(doubled[0], "stardist", model=model, diameter=48)) > 0.95
    with pytest.raises(ValueError, match=r"no model 'fluo'.*2D_versatile_fluo"):
        segmented(raw, "stardist", model="fluo")

    # Only the download is replaced.
    folders = {"2D_versatile_fluo": tmp_path / "tiny"}
    monkeypatch.setattr(pretrained, "get_model_folder", lambda *key: folders[pretrained.get_model_details(*key)[0]])
    assert f1(mask, segmented(raw, "stardist", model="Versatile (fluorescent nuclei)")) > 0.95
    for weights in (tmp_path / "tiny").glob("*.h5"):
        weights.unlink()
    with pytest.raises(ValueError, match="has no weights"):
        segmented(raw, "stardist", model=tmp_path / "tiny")
