import pandas as pd
import pytest

from pqsvm.study.examples import Roles, training_examples
from pqsvm.tables.table import table_from_frame


@pytest.fixture
def examples_of():
    def build(columns, **roles):
        return training_examples(table_from_frame(pd.DataFrame(columns)), Roles("y", **roles))

    return build
