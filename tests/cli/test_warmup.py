from numba.core import event


def test_a_fit_after_warmup_compiles_nothing(run):
    assert run("warmup").status == 0
    with event.install_recorder("numba:compile") as compilations:
        assert run("fit seats.csv -t ShelveLoc --set n_estimators=10 -o m").status == 0
        assert run("predict m seats.csv --explain").status == 0
    assert not compilations.buffer
