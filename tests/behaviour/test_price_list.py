"""The index over the price list."""

from genai_prices.data import providers

from dragoman.catalog.price_list import find_listing


def test_a_name_finds_the_listing_that_the_library_would():
    found = 0
    for provider in providers:
        for model in provider.models[:: len(provider.models) // 40 + 1]:
            for name in (model.id, model.id.upper(), f"{model.id}-20251211", f"x{model.id}"):
                listing = provider.find_model(name, all_providers=providers)
                assert find_listing(provider.id, name) is listing, (provider.id, name)
                found += listing is not None
    assert found > 1000
