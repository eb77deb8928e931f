import numba

from widemargin.cli.waiting import NOTICE, explaining_compilation


def test_compiling_is_announced_once_and_running_is_not(capsys):
    double = numba.njit(lambda value: 2 * value)
    with explaining_compilation():
        double(1), double(1.5)
    assert capsys.readouterr().err == NOTICE + "\n"
    with explaining_compilation():
        double(2)
    assert capsys.readouterr().err == ""
