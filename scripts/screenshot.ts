// Takes docs/command/inspector.png again. CAPSTAN_TEST_CHROMIUM names the browser.
// Install the fonts Inter and JetBrains Mono first.
import { site } from "../test/builtin/http/site.ts"
import { bearer, launch, TOKEN } from "../test/inspector/browser.ts"
import { showcase } from "../test/inspector/showcase.ts"

const photograph = async ({ url }: { url: string }) => {
  await using browser = await launch()
  const page = await browser.newPage({ viewport: { width: 1440, height: 980 }, colorScheme: "dark" })
  await page.goto(`${url}/#session=cart-rounding&token=${TOKEN}`)
  await page.getByRole("button", { name: "Approve", disabled: false }).waitFor()
  await page.keyboard.press("k")
  await page.getByText("it broke at").waitFor()
  await page.screenshot({ path: "docs/command/inspector.png" })
}

await site(showcase(1), photograph, { inspector: true, authenticate: bearer })
