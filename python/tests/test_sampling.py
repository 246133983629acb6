"""`sample` and `minimize`."""

import math
import signal
import subprocess
import sys
import threading
import time
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
import sgtula
from sgtula import potentials

MEAN, SD = np.array([3.0, -100.0]), np.array([0.1, 20.0])
SHORT = {"draws": 20, "thin": 1, "attempts": 1}
unconverged = pytest.mark.filterwarnings("ignore::sgtula.ConvergenceWarning")


def gaussian(x):
    z = (x - MEAN) / SD
    return z @ z / 2, z / SD


@pytest.fixture(scope="module")
def result():
    return sgtula.sample(gaussian, np.zeros(2), seed=1)


def test_a_function_is_sampled(result):
    assert result.draws.shape == (4, 1000, 2) and result.converged
    assert np.abs((result.draws.mean((0, 1)) - MEAN) / SD).max() < 0.1
    np.testing.assert_allclose(result.draws.std((0, 1)), SD, rtol=0.08)
    quantiles = [result.statistics[name] for name in ("q5", "q50", "q95")]
    np.testing.assert_allclose(quantiles, np.quantile(result.draws, [0.05, 0.5, 0.95], (0, 1)))
    assert "x[1]" in repr(result) and "Converged" in repr(result)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_agrees(result):
    arviz = pytest.importorskip("arviz")
    data = result.to_arviz()
    np.testing.assert_array_equal(data.posterior["x"], result.draws)
    summary = arviz.summary(data, round_to="none")
    for name in "mean", "sd", "mcse_mean", "mcse_sd", "ess_bulk", "r_hat":
        np.testing.assert_allclose(summary[name], result.statistics[name], rtol=1e-6)


@unconverged
def test_the_seed_decides_the_draws_and_threads_do_not():
    first, threaded, other = (
        sgtula.sample(gaussian, MEAN, **SHORT, **options).draws
        for options in [{}, {"threads": 2}, {"seed": 2}]
    )
    assert (first == threaded).all() and (first != other).all() and (first[0] != first[1]).all()


@unconverged
def test_the_function_runs_on_the_callers_thread_and_may_keep_or_change_x():
    kept, threads = [], set()

    def greedy(x):
        threads.add(threading.get_ident())
        value, subgradient = gaussian(x)
        kept.append(x)
        x[:] = len(kept)
        return np.array([value]), list(subgradient)

    draws = sgtula.sample(greedy, MEAN, **SHORT).draws
    assert (draws == sgtula.sample(gaussian, MEAN, **SHORT).draws).all()
    assert [x[0] for x in kept[:3]] == [1, 2, 3] and threads == {threading.get_ident()}


def test_bounds():
    draws = sgtula.sample(lambda x: (x[0], np.ones(1)), 1.0, bounds=(0, None)).draws
    assert draws.min() > 0 and draws.mean() == pytest.approx(1, rel=0.1)


@unconverged
def test_minibatches_are_drawn_from_a_repeatable_generator():
    noises = []

    def noisy(x, generator):
        noises.append(generator.normal())
        return None, x + 0.1 * noises[-1]

    options = {"method": "coordinatewise", "step_size": 0.1, "preconditioner": "none", **SHORT}
    first, second = (sgtula.sample(noisy, 0.0, oracle="minibatch", **options) for _ in range(2))
    assert (first.draws == second.draws).all() and len(set(noises)) >= 4 * 20


def test_a_poor_run_warns_and_summaries_need_no_draws():
    with pytest.warns(sgtula.ConvergenceWarning, match="more draws"):
        result = sgtula.sample(gaussian, MEAN, keep_draws=False, **SHORT)
    assert not result.converged and result.statistics["mean"][0] == pytest.approx(3, abs=0.3)
    with pytest.raises(AttributeError, match="keep_draws"):
        _ = result.draws


def test_minimize_finds_a_kink_past_a_barrier():
    def potential(x):
        return (x[0] ** 2 - 1) ** 2 + abs(x[0] + 1), 4 * x * (x**2 - 1) + np.sign(x + 1)

    found = sgtula.minimize(potential, [1.0], starts=4, stage_steps=64)
    assert found.x == pytest.approx([-1], abs=1e-6) and found.value == potential(found.x)[0]
    assert found.values.shape == (4,) and found.values.min() == found.value


class Custom(Exception):
    pass


def failing_at(call, error):
    calls = iter(range(10**9))

    def potential(x):
        if next(calls) == call:
            raise error
        return gaussian(x)

    return potential


@pytest.mark.parametrize("run", [sgtula.sample, sgtula.minimize])
@pytest.mark.parametrize(("call", "threads"), [(0, None), (500, None), (500, 2)])
def test_the_users_exception_comes_through(run, call, threads):
    error = Custom()
    with pytest.raises(Custom) as caught:
        run(failing_at(call, error), MEAN, threads=threads)
    assert caught.value is error and traceback.extract_tb(caught.tb)[-1].name == "potential"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("run", "options"),
    [(sgtula.sample, {"min_warmup": 10**12}), (sgtula.minimize, {"stage_steps": 10**9})],
)
def test_ctrl_c_stops_a_built_in_potential(ctrl_c, run, options, threads):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        run(potentials.DoubleWell(3), threads=threads, **options)


@unconverged
def test_a_run_resumes_to_the_draws_of_an_unbroken_one(tmp_path):
    sgtula.sample(gaussian, MEAN, directory=tmp_path, **SHORT)
    with pytest.raises(FileExistsError):
        sgtula.sample(gaussian, MEAN, directory=tmp_path, **SHORT)
    longer = SHORT | {"draws": 50}
    resumed = sgtula.sample(gaussian, MEAN, directory=tmp_path, resume=True, **longer)
    assert (resumed.draws == sgtula.sample(gaussian, MEAN, **longer).draws).all()


@unconverged
@pytest.mark.parametrize("method", ["metropolis", "coordinatewise"])
@pytest.mark.parametrize("calls_left", [1000, 40, 1])
def test_ctrl_c_in_the_function_changes_no_draw(ctrl_c, tmp_path, method, calls_left):
    def run(signalling_at=None, **options):
        calls = []

        def potential(x):
            calls.append(x)
            if len(calls) == signalling_at:
                signal.raise_signal(signal.SIGINT)
                # The watcher is then due.
                time.sleep(0.06)
            return gaussian(x)

        result = sgtula.sample(potential, MEAN, method=method, chains=2, **SHORT, **options)
        return result.draws, len(calls)

    unbroken, calls = run()
    with pytest.raises(KeyboardInterrupt):
        run(calls - calls_left, directory=tmp_path)
    assert (run(directory=tmp_path, resume=True)[0] == unbroken).all()


def test_a_second_ctrl_c_stops_a_function_that_hangs(ctrl_c, tmp_path):
    def hanging(_):
        for _ in range(20):
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.1)
        raise Custom

    with pytest.raises(KeyboardInterrupt) as caught:
        sgtula.sample(hanging, MEAN, directory=tmp_path)
    assert "hanging" in [frame.name for frame in traceback.extract_tb(caught.tb)]


@unconverged
def test_progress_goes_to_stderr_and_not_into_a_log(capsys):
    sgtula.minimize(potentials.DoubleWell(1), starts=1, stage_steps=16)
    assert capsys.readouterr() == ("", "")
    sgtula.sample(gaussian, MEAN, progress=True, **SHORT)
    output = capsys.readouterr()
    assert output.out == "" and "0/80 draws" in output.err


def test_progress_goes_on_in_a_second_attempt(capsys, monkeypatch):
    def sample(_, report):
        for so_far in (1, 900, 70), (2, 1000, None), (2, 1100, 5):
            time.sleep(0.11)
            report(so_far)
        raise Custom

    monkeypatch.setattr(sgtula._sampling, "wrap", lambda *_: SimpleNamespace(sample=sample))
    with pytest.raises(Custom):
        sgtula.sample(gaussian, MEAN, progress=True, **SHORT)
    shown = capsys.readouterr().err
    assert "attempt 2, warming up" in shown and "attempt 2, sampling 5/80" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"potential": lambda x: x @ x}, "must return a tuple"),
        ({"potential": lambda x: (x, x)}, "value must be one real number"),
        ({"potential": lambda x: (None, x)}, "value must be one real number"),
        ({"potential": lambda x: (0.0, x[:1])}, "subgradient has 1 elements"),
        ({"potential": lambda x: (0.0, x * 1j)}, "subgradient must be real"),
        ({"potential": lambda x: (math.nan, x)}, "infinite or NaN"),
        ({"potential": 3}, "must be a function"),
        ({"potential": potentials.DoubleWell(3)}, "x0 has 2 elements"),
        ({"potential": potentials.DoubleWell(2), "bounds": (0, 1)}, "its own bounds"),
        ({"x0": None}, "needs x0"),
        ({"x0": []}, "dimension must be from 1"),
        ({"x0": np.eye(2)}, "x0 must be a vector"),
        ({"x0": [0, math.nan]}, "coordinate 1 of the start is NaN"),
        ({"bounds": (0, None)}, "not inside its support"),
        ({"bounds": (1, 0)}, "below its upper"),
        ({"bounds": [(0, 1), (2, 3)]}, "must be a tuple"),
        ({"chains": 0}, "chains must be from 1"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"method": "nuts"}, "method must be one of"),
        ({"oracle": "subgradient"}, "choose the method 'coordinatewise'"),
        ({"resume": True}, "needs the run's directory"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sgtula.sample(**{"potential": gaussian, "x0": MEAN, **arguments})


def test_importing_and_sampling_leave_torch_alone():
    code = (
        "import sgtula, sys; sgtula.minimize(sgtula.potentials.DoubleWell(1), stage_steps=16);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-I", "-c", code], text=True) == "False\n"
