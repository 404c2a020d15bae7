"""The packages of the wheel. All else is in pyproject.toml."""

from setuptools import find_packages, setup

# The shared stages go inside the package, so that a recipe also runs outside a checkout.
setup(
    packages=[*find_packages(include=["asrkit", "asrkit.*"]), "asrkit.utils"],
    package_dir={"asrkit": "asrkit", "asrkit.utils": "utils"},
    package_data={"asrkit": ["py.typed"], "asrkit.report": ["*.html"], "asrkit.utils": ["**/*"]},
    exclude_package_data={"asrkit.utils": ["**/*.pyc"]},
    include_package_data=False,
)
