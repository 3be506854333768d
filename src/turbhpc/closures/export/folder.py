"""Write a closure's Fortran files into a folder."""

from collections.abc import Sequence
from pathlib import Path

from turbhpc.closures.export.module import module_text, write_routines
from turbhpc.closures.export.source import identifiers
from turbhpc.closures.export.vectors import check_program, expected, trial_samples, vector_text
from turbhpc.closures.files import Model
from turbhpc.errors import InputError
from turbhpc.storage.folder import claim_folder, replacing


def export_models(models: Sequence[Model], output: str, overwrite: bool = False) -> list[Path]:
    """The module, its check program and its test vectors. Other files in the folder are kept."""
    [ending] = identifiers([models[0].card.closure]).values()
    module, routines, vectors = f"turbhpc_{ending}", write_routines(models), []
    for routine in routines:
        samples = trial_samples(routine.model)
        vectors.append(vector_text(routine, samples, expected(routine.model, samples)))
    texts = {
        f"{module}.f90": module_text(module, routines),
        f"check_{module}.f90": check_program(module, routines, f"{module}_vectors.txt"),
        f"{module}_vectors.txt": "".join(vectors),
    }
    paths = [Path(output, name) for name in texts]
    for path in paths:
        if path.exists() and not overwrite:
            raise InputError(f"'{path}' exists; choose another folder with -o, or --overwrite")
    claim_folder(output, overwrite=True)
    for path, text in zip(paths, texts.values(), strict=True):
        try:
            with replacing(path) as partial:
                partial.write_text(text, encoding="ascii")
        except OSError as error:
            raise InputError(f"cannot write '{path}': {error.strerror}") from None
    return paths
