"""Install a conda environment file into a prefix. hpc/run calls this with RECIPE PREFIX."""

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def install(channels, specs, prefix):
    records = await rattler.solve(channels, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def main(recipe_path, prefix):
    recipe = yaml.safe_load(Path(recipe_path).read_text())
    specs = [entry for entry in recipe["dependencies"] if isinstance(entry, str)]
    asyncio.run(install(recipe["channels"], specs, prefix))
    for entry in recipe["dependencies"]:
        if isinstance(entry, dict):
            pip = [Path(prefix, "bin/python"), "-m", "pip", "install", "-q"]
            subprocess.run([*pip, "--root-user-action=ignore", *entry["pip"]], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
