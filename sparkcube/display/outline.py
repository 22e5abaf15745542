"""A model in outline: what can be asked of it."""

from sparkcube.display.view import View
from sparkcube.model.cube import Model
from sparkcube.model.names import visible


class Outlined:
    """A cube that shows as its outline, in a terminal and in a notebook."""

    @property
    def model(self) -> Model:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(view.text() for view in _outline(self.model))

    def _repr_html_(self) -> str:
        return "".join(view.html() for view in _outline(self.model))


def _outline(model: Model) -> list[View]:
    measures = [(name, group.name, group.measures[name].description) for name, group in model.measures.items()]
    measures += [(name, "calculation", c.description or c.sql) for name, c in model.calculations.items()]
    attributes = [
        (role, ", ".join(visible(dimension.attributes)), ", ".join(dimension.hierarchies))
        for role, dimension in model.roles.items()
    ]
    attributes += [(g.name, ", ".join(visible(g.attributes)), "") for g in model.groups.values() if g.attributes]
    return [
        View(f"cube {model.name}, stored in {model.store}", ["measure", "of", "description"], measures, most_rows=500),
        View(" ", ["of", "attributes", "hierarchies"], attributes, most_rows=500),
    ]
