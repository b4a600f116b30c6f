"""Random tables and operations, with Spark as the judge of every step.

`DIFFERENTIAL_SEEDS=0:200` chooses the sequences; a seed always makes the same one.
"""

import os

import pytest

import delta_log
import operations as op
from lockstep import Lockstep
from random_tables import RandomTable

CHOSEN = os.environ.get("DIFFERENTIAL_SEEDS")
# 80, 103 and 174 are rare cases: a merge that only copies rows, and evolving to TIMESTAMP_NTZ.
SEEDS = range(*map(int, CHOSEN.split(":"))) if CHOSEN else [0, 80, 103, 174]
FOREIGN_SEEDS = range(*map(int, CHOSEN.split(":"))) if CHOSEN else [1, 2]
STEPS = 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_sequence_agrees_with_spark(deltaic, spark, table, seed):
    run_sequence(deltaic, spark, table, RandomTable(seed))


@pytest.mark.parametrize("seed", FOREIGN_SEEDS)
def test_a_sequence_agrees_in_another_zone_with_user_defined_types(deltaic, spark, table, seed):
    source = RandomTable(seed, foreign=True)
    settings = {
        "spark.sql.session.timeZone": source.zone,
        # The sources lack the vectors, which `*` is to leave alone.
        "spark.databricks.delta.schema.autoMerge.enabled": "true",
        "spark.databricks.delta.generatedColumn.allowNullableIngest.enabled": "true",
    }
    with spark.configured(settings):
        last = run_sequence(deltaic, spark, table, source, with_vectors=True)
    deltaic.apply(last, op.alter("ADD COLUMNS (extra INT)"))
    assert "VectorUDT" in delta_log.actions(last, "metaData")[-1]["schemaString"]


def run_sequence(deltaic, spark, table, source, with_vectors=False):
    """Returns the last copy of the table."""
    # Otherwise the tables of some eighty sequences fill Spark's heap.
    spark.forget()
    engines = [deltaic, spark]
    source.random.shuffle(engines)
    history = [source.create(), op.append(source.rows()), op.append(source.rows())]
    engines[0].apply(table, *history[:2])
    engines[1].apply(table, history[2])
    print(*history, sep="\n")
    if with_vectors:
        spark.add_vectors(table, "features")
        source.pin(delta_log.latest_version(table))

    lockstep = Lockstep(deltaic, spark, table)
    for turn in range(STEPS):
        operation = source.operation(delta_log.latest_version(lockstep.table))
        print(operation)
        accepted = lockstep.step(operation, keep=engines[turn % 2])
        if not accepted and "--evolve" in operation.command:
            break  # The rows to come would have a column that the table lacks.
    return lockstep.table
