"""The mean-field budgets across the layer."""

from collections.abc import Iterator

from turbhpc.report.figures import Figure, Panel, Run, Scale, Series


def budget_profiles(run: Run) -> Iterator[Figure]:
    if not (found := run.summary.get("meanfield")):
        return
    from turbhpc.meanfield import budgets, layout, record  # Few runs need them.

    plan = layout.choose_layout(run.domain, run.study)
    if set(budgets.constant_names(plan)) - set(found["constants"]):  # They were withheld.
        return
    mean = record.Record.read(run.file["meanfield"]).mean()
    terms, panels = budgets.budget(mean, found["constants"], plan), []
    picks = {
        "stress": ("Trace of the stress", lambda values: values.trace()),
        "flux": (f"Flux of {plan.scalar} along {plan.levels.name}", lambda v: v[plan.vertical]),
        "variance": (f"Variance of {plan.scalar}", lambda values: values),
    }
    for moment in found["budgets"]:
        title, pick = picks[moment]
        lines = {name: pick(budgets.part(each, moment, plan)) for name, each in terms.items()}
        series = [Series("sum", plan.levels.points, sum(lines.values()), "truth")]
        series += [Series(name, plan.levels.points, y) for name, y in lines.items() if y.any()]
        panels.append(Panel(title, Scale(plan.levels.name), Scale("rate"), series))
    caption = "Means over time and planes. Where a budget closes, its terms sum to zero."
    yield Figure("budgets", "Budgets", caption, panels, order=list(terms))
