import pandas as pd
import pytest

from pqsvm.io.table import table_from_frame
from pqsvm.study.examples import Roles, training_examples


@pytest.fixture
def examples_of():
    def build(columns, **roles):
        return training_examples(table_from_frame(pd.DataFrame(columns)), Roles("y", **roles))

    return build
