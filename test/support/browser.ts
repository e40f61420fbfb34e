import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';

function findChromium() {
  const found = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, 'chromium'))
    .find(existsSync);
  if (!found) throw new Error('chromium is not on the PATH. Install it, for example with `apt-get install chromium`.');
  return found;
}

/** Opens `url` in Chromium. The test fails if the page throws, breaks its own security policy, or asks another origin for anything. */
export async function openPage(url, options) {
  const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-background-networking'] });
  const page = await browser.newPage(options);
  page.setDefaultTimeout(90_000);
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => (faults.push(`Dialog: ${dialog.message()}`), dialog.dismiss()));
  page.on('console', (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  onTestFinished(async () => {
    await browser.close();
    expect(faults).toEqual([]);
  });
  const response = await page.goto(url);
  const text = (selector) => page.locator(selector).innerText();
  return { page, response, text, sees: (selector) => expect.poll(() => text(selector)) };
}
