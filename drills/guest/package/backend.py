"""Builds an empty wheel, so that a staged Python dependency installs with no index and no build tools."""

import os
import zipfile


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    name = "escape_drill_decoy"
    wheel_name = f"{name}-0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, wheel_name), "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{name}-0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        wheel.writestr(f"{name}-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-0.dist-info/RECORD", "")
    return wheel_name
