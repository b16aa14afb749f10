import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.dialects import provider_config


class Scrape:
    def __init__(self, text):
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()
        )

    def values(self, label):
        return {each.labels[label] for each in self.samples if label in each.labels}


@pytest.fixture(scope="package")
def models(running_provider, closed_port):
    return f"""
        {provider_config(running_provider.url)}
        [providers.down]
        dialect = "openai-chat"
        base_url = "http://127.0.0.1:{closed_port}/v1"
        [models."openai-chat/priced"]
        input_per_million = 1.0
        output_per_million = 4.0
        [routes]
        sturdy = ["down/m", "openai-chat/backup"]
        remembered = {{ models = ["openai-chat/cached"], cache_seconds = 600 }}
    """
