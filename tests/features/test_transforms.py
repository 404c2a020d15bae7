import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.features import transforms
from asrkit.features.preprocess import Preprocess

RAMP = np.arange(1, 101, dtype="f")[:, None] * np.ones(20, "f")


@given(st.sampled_from(sorted(transforms.TRANSFORMS)), st.integers(1, 200), st.integers(0, 99))
def test_a_transform_is_finite_seeded_and_leaves_its_input(name, frames, seed):
    features = np.random.default_rng(0).normal(size=(frames, 20)).astype("f")
    features.flags.writeable = False
    first, second = (
        transforms.TRANSFORMS[name]()(features, np.random.default_rng(seed)) for _ in "12"
    )
    assert np.isfinite(first).all() and first.shape[1] == 20 and first.dtype == np.float32
    assert np.array_equal(first, second)


def draws(transform, features=RAMP):
    return [transform(features, np.random.default_rng(seed)) for seed in range(200)]


def test_masks_hide_whole_bands_up_to_their_limit():
    bands = draws(transforms.FreqMask(F=6, n_mask=1))
    assert {(masked == 0).sum() / 100 for masked in bands} == {0, 1, 2, 3, 4, 5}
    stretches = draws(transforms.TimeMask(T=30, n_mask=1, max_share=0.04, replace_with_zero=False))
    assert {(masked == RAMP.mean()).all(axis=1).sum() for masked in stretches} == {0, 1, 2, 3}


def test_time_warp_moves_frames_a_little_and_keeps_their_order():
    warped = draws(transforms.TimeWarp(max_time_warp=5))
    assert max(np.abs(each - RAMP).max() for each in warped) == pytest.approx(5)
    assert all((np.diff(each[:, 0]) > 0).all() and each[-1, 0] == 100 for each in warped)


def test_stretches_cover_their_range():
    assert {len(each) for each in draws(transforms.TimeStretch(max_change=0.05))} == {
        *range(95, 106)
    }
    middle = [each[0, 50] - 1 for each in draws(transforms.FreqStretch(max_change=0.1), RAMP.T)]
    assert (min(middle), max(middle)) == pytest.approx((45, 55), abs=0.3)


def test_time_jitter_changes_the_tempo_from_place_to_place_and_keeps_both_ends():
    jittered = np.array(draws(transforms.TimeJitter(span=25, max_change=0.2)))[..., 0]
    assert np.allclose(jittered[:, [0, -1]], [1, 100])
    tempi = np.diff(jittered)
    assert (tempi.max(axis=1) / tempi.min(axis=1)).max() == pytest.approx(np.exp(0.4), rel=0.02)


def test_long_pauses_lose_their_middles_and_speech_nothing():
    levels = np.repeat(np.array([0, 9, 1, 8, 1, 9, 0], "f"), [30, 20, 5, 20, 40, 20, 2])
    features = np.column_stack([levels, levels])
    shorten = transforms.ShortenPauses(probability=0.75, margin=3)
    expected = np.repeat([0, 9, 1, 8, 1, 9, 0], [3, 20, 5, 20, 6, 20, 2])
    changed = [each for each in draws(shorten, features) if len(each) != len(features)]
    assert 130 < len(changed) < 170 and all(np.array_equal(x[:, 0], expected) for x in changed)
    assert all(len(each) == 50 for each in draws(shorten, np.ones((50, 2), "f")))


def test_freq_jitter_gain_and_contrast_differ_between_regions_but_not_over_time():
    moved = np.array(draws(transforms.FreqJitter(max_shift=2, knots=3), RAMP.T)) - RAMP.T
    scaled = np.log(draws(transforms.FreqContrast(max_change=0.5, knots=3), RAMP.T) / RAMP.T)
    raised = np.array(draws(transforms.FreqGain(max_change=1, knots=3), RAMP.T)) - RAMP.T
    for changes, reach in ((moved, 2), (scaled, 0.5), (raised, 1)):
        assert np.abs(changes).max() == pytest.approx(reach, rel=0.02)
        assert np.ptp(changes, axis=1).max() == 0 and np.ptp(changes, axis=2).max() > 1.5 * reach


def test_the_level_ignores_the_volume_and_keeps_the_spectrum():
    speech = np.array([[0, 0], [4, 8], [1, 1]], "f")
    for volume in (0, 5):
        assert np.array_equal(transforms.UtteranceLevel()(speech + volume, None), speech - 5)


def test_the_peak_level_ignores_the_volume_and_any_silence_around_the_speech():
    speech = np.array([[0, 0], [4, 8], [3, 1]], "f")
    level = transforms.PeakLevel(frames=2, level=1, floor=-2)
    assert level(speech + 5, None).tolist() == [[-2, -2], [1, 5], [0, -2]]
    padded = level(np.pad(speech, ((9, 9), (0, 0)), constant_values=-20), None)
    assert np.array_equal(padded[9:-9], level(speech, None)) and (padded[:9] == -2).all()


def test_cepstral_smoothing_keeps_the_envelope_and_drops_the_harmonics():
    def ripple(cepstrum):
        return np.cos(np.pi * cepstrum * (np.arange(40, dtype="f")[None] + 0.5) / 40)

    envelope = 3 + ripple(2) - ripple(9)
    smoothed = transforms.CepstralSmoothing(n_ceps=10)(envelope + ripple(10) + ripple(25), None)
    assert np.allclose(smoothed, envelope, atol=1e-4)


def test_espnets_specaug_config_is_read_and_stored(shared):
    preprocess = Preprocess.read(shared / "formats/espnet1_conf/librispeech/specaug.yaml")
    assert preprocess.transforms[1] == transforms.FreqMask(F=30, n_mask=2, replace_with_zero=False)
    assert Preprocess.from_stored(preprocess.to_stored(), "here") == preprocess


def test_only_normalisation_is_left_for_decoding(tmp_path):
    (tmp_path / "conf").write_text("process: [{type: utterance_cmvn}, {type: time_mask}]")
    assert np.array_equal(
        Preprocess.read(tmp_path / "conf").without_augmentation()(RAMP, None), RAMP - 50.5
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("type: wpe", "conf:2: the transform 'wpe' is not"),
        ("{type: time_mask, nmask: 2}", "mean 'n-mask'"),
    ],
)
def test_mistakes_in_the_config_are_named(tmp_path, step, message):
    (tmp_path / "conf").write_text(f"process:\n  - {step}")
    with pytest.raises(UserError, match=message):
        Preprocess.read(tmp_path / "conf")
