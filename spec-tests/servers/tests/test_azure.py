"""What is special about Azure, played by proxies in front of Azurite."""

import pytest
from harness.azurite import sas
from harness.command import Deltaic, rows
from harness.web import forward, json_reply


@pytest.mark.parametrize("signed_by", ["key", "sas", "emulator"])
def test_files_are_deleted_without_blob_batch(azurite, serve, signed_by):
    """See "OneLake and ADLS Gen2 API parity": a call must name an item, and a batch names none."""

    def onelake(request):
        if request.query.get("comp") == "batch":
            return json_reply({"error": {"code": "BadRequest"}}, 400)
        return forward(request, azurite.endpoint)

    proxy = serve(onelake)
    options = {k: v.replace(azurite.endpoint, proxy) for k, v in azurite.options.items()}
    if signed_by == "sas":
        options |= {"azure_storage_account_key": "", "azure_storage_sas_token": sas()}
    if signed_by == "emulator":
        options |= {"azure_storage_endpoint": "", "azure_storage_use_emulator": "true"}
    deltaic, table = Deltaic(options, {"AZURITE_BLOB_STORAGE_URL": proxy}), azurite.new_table()
    deltaic.write(table, [{"id": 1, "p": "a:b 100% é"}], "--partition-by=p")
    deltaic.write(table, [{"id": 2, "p": "b"}], "--mode=overwrite")
    deltaic("vacuum", table, "--retain=0s", "--force")
    assert "does not exist" in deltaic.refusal("read", table, "--version=0")
    deltaic.write(table, rows(3), "--mode=reset")
    assert (deltaic.version(table), deltaic.read(table)) == (0, rows(3))


def test_a_denied_delete_names_the_permission(azurite):
    deltaic, table = Deltaic(azurite.options), azurite.new_table()
    deltaic.write(table, rows(1))
    deltaic.write(table, rows(2), "--mode=overwrite")
    limited = {"azure_storage_account_key": "", "azure_storage_sas_token": sas("rwlac")}
    said = Deltaic(azurite.options | limited).refusal("vacuum", table, "--retain=0s", "--force")
    assert "`d` in a SAS" in said
