from project.settings import *  # noqa: F403

ROOT_URLCONF = "benchmarks.admin.stock"
