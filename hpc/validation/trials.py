"""Discovery on stored frames, over many window seeds and levels of noise."""

import numpy as np

import turbhpc
from turbhpc.runs.summarise import refit

FIELDS = ("p", "T", "ux", "uz")


def true_laws(nu, dimension=2, componentwise=False):
    """Convection at Pr = 1, in the terms that each method reports."""
    if not componentwise:
        return [
            {"div(u)": 1},
            {"dt(T)": 1, "u@grad(T)": 1, "lap(T)": -nu},
            {"dt(u)": 1, "u@grad(u)": 1, "grad(p)": 1, "T*ez": -1, "lap(u)": -nu},
        ]
    axes = "xz" if dimension == 2 else "xyz"
    forces = {"T": {}} | {f"e{axis}@u": {f"d{axis}(p)": 1} for axis in axes}
    forces["ez@u"]["T"] = -1
    return [{"div(u)": 1}] + [
        {f"dt({name})": 1, **force}
        | {f"(e{axis}@u)*d{axis}({name})": 1 for axis in axes}
        | {f"d{axis}(d{axis}({name}))": -nu for axis in axes}
        for name, force in forces.items()
    ]


def laws(result):
    """By their first term."""
    return {next(iter(law.terms)): law for law in result.relations if law.kind != "boundary"}


def has_exactly(result, truth):
    found = sorted(sorted(law.terms) for law in laws(result).values())
    return found == sorted(map(sorted, truth))


def false_terms(result, truth):
    true = {next(iter(law)): law for law in truth}
    return [
        t for first, law in laws(result).items() for t in law.terms if t not in true.get(first, ())
    ]


def analyse(arrays, folder, seed=0, noise=0.0, **options):
    """`noise` is Gaussian, as a fraction of each array's standard deviation."""
    random, noisy = np.random.default_rng(seed), dict(arrays)
    for name in FIELDS if noise else ():
        noisy[name] = arrays[name] + random.normal(
            0, noise * arrays[name].std(), arrays[name].shape
        )
    fields = {"p": "p", "T": "T", "u": ["ux", "uz"]}
    return turbhpc.analyze(
        noisy, axes="t,x,z", fields=fields, periodic="x", only="discovery",
        output=folder, overwrite=True, seed=seed, **options,
    )  # fmt: skip


def window_seeds(arrays, nu, seeds, folder):
    """The seeds on which each method misses the exact terms."""
    misses = {"spider": [], "miosr": []}
    for seed in range(seeds):
        if not has_exactly(analyse(arrays, folder, seed), true_laws(nu)):
            misses["spider"].append(seed)
        result = refit(folder, options={"discovery.method": "miosr"})
        if not has_exactly(result, true_laws(nu, componentwise=True)):
            misses["miosr"].append(seed)
    return misses


def noise_trials(arrays, nu, noise, seeds, folder):
    """For each seed: the false terms, each diffusivity's error or bound, and errors in sigmas."""
    truth, trials = true_laws(nu), []
    for seed in range(seeds):
        result = analyse(arrays, folder, seed, noise, discovery={"componentwise": False})
        trial = {"false": false_terms(result, truth), "error": {}, "bound": {}, "sigmas": []}
        for true in truth[1:]:
            (first, *_, diffusion), law = true, laws(result).get(next(iter(true)))
            if law and diffusion in law.terms:
                trial["error"][first] = abs(law.terms[diffusion] / true[diffusion] - 1)
            elif law:
                trial["bound"][first] = law.unresolved.get(diffusion, 0) / nu
            for name in set(law.terms) & set(true) - {first} if law else ():
                trial["sigmas"].append(abs(law.terms[name] - true[name]) / law.stderr[name])
        trials.append(trial)
    return trials
