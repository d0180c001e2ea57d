"""What a run has found, for its summary and its report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dfcm.cli.wording import fit_warnings
from dfcm.inspection.columns import of_model
from dfcm.inspection.description import Description
from dfcm.inspection.drift import drift_warnings
from dfcm.inspection.stability import Stability
from dfcm.io import Dataset, Written
from dfcm.io.others import OtherColumns
from dfcm.text import listing


class Outcome:
    def __init__(
        self,
        data: Dataset,
        model: Any,
        written: Written,
        drifted: dict[str, str],
        stabilities: Sequence[Stability] = (),
    ) -> None:
        self.data, self.model, self.written = data, model, written
        self.drifted, self.stabilities = drifted, stabilities
        self.notes = [*data.notes, *written.notes]
        others = OtherColumns(data, written.rows)
        columns = [of_model(model, written.rows), *others.columns]
        self.description = Description(model, written.rows, columns, others.row_names)

    def warnings(self, fitted: bool) -> list[str]:
        if fitted:
            own = [*fit_warnings(self.data, self.model), *self._about_categories()]
        else:
            own = self.data.warnings
        return [*drift_warnings(self.drifted), *own]

    def _about_categories(self) -> list[str]:
        """Levels lie apart by construction, so a chosen count may only be counting them."""
        if not self.model.count_scores_ or not (names := self.description.splitting_categories()):
            return []
        return [
            f"No cluster mixes the levels of {listing(names)}, so these decide the number of "
            "clusters. If they should only describe the clusters, leave them out of --columns and "
            "--categorical; or give the number with -c."
        ]
