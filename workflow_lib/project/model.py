"""A project as the rules see it: its settings, samples and files."""

from dataclasses import dataclass, field

import pandas as pd

from workflow_lib.project.config import Config
from workflow_lib.project.sheets import Sample
from workflow_lib.project.sources import Sources


@dataclass(eq=False)
class Project:
    config: Config
    sources: Sources = field(default_factory=Sources)
    cohort: list[Sample] = field(default_factory=list)
    references: list[Sample] = field(default_factory=list)
    sheet: pd.DataFrame | None = None  # a row per cohort sample: its group, purity and covariates
    cell_types: dict[str, str] = field(default_factory=dict)  # by reference's name
    samples: dict[str, Sample] = field(default_factory=dict)  # cohort and references, by id
    files: dict[str, str] = field(default_factory=dict)  # local path by setting, for the files that are in use
    chains: dict[str, str] = field(default_factory=dict)  # local path by the build that it lifts from
    uxm_atlas: bool = False  # the atlas holds shares of fragments rather than levels

    @property
    def has_purity(self) -> bool:
        """Whether EMeth runs, and the sheet gives it purities."""
        given = self.sheet is not None and "purity" in self.sheet and (self.sheet["purity"] != "").any()
        return bool(given) and "emeth" in self.config["methods"]

    def named(self, *settings: str) -> dict[str, str]:
        """Those of these files that the project has."""
        return {setting: self.files[setting] for setting in settings if setting in self.files}
