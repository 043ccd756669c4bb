import { mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** One folder for a run's temporary ones, since a module that makes one outlives the test file that loaded it. */
export default ({ provide }) => {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "capstan-")))
  provide("folder", folder)
  process.env.CAPSTAN_TEST_LINKED = join(folder, "linked")
  return () => rmSync(folder, { recursive: true, force: true })
}
