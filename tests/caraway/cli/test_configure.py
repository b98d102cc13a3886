from benchmarks.pools.caraway import CARAWAY


def test_settings_can_be_dry_run_set_listed_and_unset(pool):
    def configure(*words, **options):
        return pool.run(CARAWAY, "configure", *words, **options)

    assert (
        "+ TIDES_LIMIT = 3" in configure("-dry-run", "-file", "-", stdin="TIDES_LIMIT = 3\r\n").stdout.upper()
    )
    assert "TIDES" not in configure().stdout.upper()
    configure("TIDES_LIMIT=3")
    assert "TIDES_LIMIT = 3" in configure().stdout.upper()
    assert "- TIDES_LIMIT = 3" in configure("-unset", "TIDES_LIMIT").stdout.upper()
    assert "NUM_CPUS must be" in configure("NUM_CPUS=0", check=False).stderr
    assert "-file" in configure("site.conf", check=False).stderr
