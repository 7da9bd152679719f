// Needs: chromium prometheus
import { chromium } from 'playwright-core';
import * as assert from 'uvu/assert';
import { authTable } from '../support/access.ts';
import { deviceTable, gatewayWithBoiler, startDemo, webClient } from '../support/dashboard.ts';
import { listener, startGateway } from '../support/gateway.ts';
import { subscribe } from '../support/mqtt.ts';
import { freePort } from '../support/network.ts';
import { run } from '../support/process.ts';
import { plugIn } from '../support/serial.ts';
import { cleanUp, tempFolder, test } from '../support/suite.ts';
import { waitFor } from '../support/wait.ts';

const MARKUP = '<script>window.hacked=1</script><img src=x onerror="window.hacked=1">';

/** Opens a page in Debian's Chromium, and notes all that it asks for and complains of. */
async function open(url, options = {}) {
  const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
  cleanUp(() => browser.close());
  const page = await browser.newPage(options);
  const [requests, complaints] = [[], []];
  page.setDefaultTimeout(60_000);
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
  await page.goto(url);
  const card = (name) => page.getByRole('article', { name, exact: true });
  return { page, card, requests, complaints };
}

test('the page shows the demo live, with units, charts, raw bytes and a command box', async () => {
  const demo = await startDemo();
  const { page, card, requests, complaints } = await open(demo.url);
  const humidity = card('greenhouse').locator('.tile', { hasText: 'Humidity' });
  await humidity.locator('svg path[d*=L]').waitFor({ state: 'attached' });
  assert.is(await humidity.locator('.unit').textContent(), '%');
  const first = await humidity.locator('.value').textContent();
  await waitFor('a new value', async () => (await humidity.locator('.value').textContent()) !== first);
  assert.match(
    await page.locator('#sections').textContent(),
    /cloudconnected.*Nothing has been dropped.*Writes a day.*journal/,
  );

  await card('boiler').getByRole('button', { name: 'Raw text' }).click();
  await card('boiler').getByText('< {"flow":').waitFor();
  await card('boiler').getByRole('textbox').pressSequentially('target 70', { delay: 150 });
  await page.keyboard.press('Enter');
  for (const text of ['> target 70\\n', 'result: written']) await card('boiler').getByText(text).waitFor();
  await card('boiler').locator('.tile', { hasText: 'done: target 70' }).waitFor();
  await card('boiler').getByRole('button', { name: 'Hex' }).click();
  await card('boiler').getByText('7b 22 66 6c 6f 77').waitFor();

  assert.equal(complaints, []);
  assert.equal(
    requests.filter((url) => !url.startsWith(demo.url)),
    [],
  );
  await demo.stop();
  await page.getByText('No contact with the gateway').waitFor();
});

test('markup in a reading, a name or a client id stays text, and nothing is wider than a phone', async () => {
  const [port, name] = [plugIn(), '<img src=x>'];
  const demo = await startDemo(deviceTable(name, port));
  // Without the page's policy, which would hide a mistake.
  const { page, card, complaints } = await open(demo.url, { bypassCSP: true, viewport: { width: 320, height: 640 } });
  await card(name).getByText('online').waitFor();
  await card(name).getByRole('button', { name: 'Raw text' }).click();
  await card(name).getByText('(online)').waitFor();
  await subscribe(Number(/mqtt: listening on \S+:(\d+)/.exec(demo.stderr)[1]), '<b>/#', { clientId: MARKUP });
  const reading = JSON.stringify({ text: MARKUP, [MARKUP]: 1, long: 'x'.repeat(500) });
  await port.write(`${reading.slice(0, -1)},"__proto__":2,"count":12345678901234567890}\n`);

  await card(name).locator('.value').getByText(MARKUP, { exact: true }).waitFor();
  await card(name).locator('.tap').getByText('<script>window.hacked=1</script>').waitFor();
  await page.locator('td').getByText('<script>window.hacked=1</script>').waitFor();
  assert.equal(await card(name).locator('.tile > .dim').allTextContents(), [
    'text',
    MARKUP,
    'long',
    '__proto__',
    'count',
  ]);
  assert.is(await card(name).locator('.value').last().textContent(), '12345678901234567890');
  assert.is(await page.locator('main script, main img, main b').count(), 0);
  assert.equal(await page.evaluate('[window.hacked, document.documentElement.scrollWidth]'), [undefined, 320]);
  assert.equal(complaints, []);
});

test('with no devices it says what to do, in the dark too, and a backlog shows its cause', async () => {
  const gateway = await startGateway(`${listener('http')}[[upstream]]\nurl = "mqtt://127.0.0.1:${await freePort()}"\n`);
  await gateway.cli('pub', 'dev/old/up', '1');
  const { page } = await open(`http://127.0.0.1:${gateway.port('http')}/`, { colorScheme: 'dark' });
  await page.getByText('Plug a serial sensor').waitFor();
  await page.locator('.card', { hasText: /refused.*Waiting1Oldest.*not draining/ }).waitFor();
  const background = await page.evaluate('getComputedStyle(document.body).backgroundColor');
  assert.ok(
    background.match(/\d+/g).every((level) => level < 50),
    background,
  );
});

test('a user sees only what the rules allow, starting with what is in the journal', async () => {
  const folder = tempFolder();
  const auth = authTable(folder, { bob: 'two' }, 'user bob\ntopic read dev/boiler/#\n');
  const { gateway, boiler } = await gatewayWithBoiler(auth + deviceTable('secret', plugIn()), { folder });
  await boiler.write('{"t":21.5}\n');
  await gateway.statusWhere(({ devices }) => devices.some(({ received }) => received === 1));
  const httpCredentials = { username: 'bob', password: 'two' };
  const { page, card } = await open(`http://127.0.0.1:${gateway.port('http')}/`, { httpCredentials });
  await card('boiler').getByText('21.5').waitFor();
  assert.is(await page.getByRole('button').count(), 0);
  assert.not.match(await page.locator('body').textContent(), /secret|Storage/);
});

test('promtool accepts the metrics, whatever a device is called', async () => {
  const port = plugIn();
  const upstream = `[[upstream]]\nurl = "mqtt://127.0.0.1:${await freePort()}"\n`;
  const gateway = await startGateway(deviceTable('a "b" \\ é', port) + listener('http') + upstream);
  await gateway.statusWhere(({ devices }) => devices[0].state === 'online');
  await port.write('{"t":1}\n{"t":\n{"t":2}\n');
  await gateway.statusWhere(({ devices }) => devices[0].received === 2);
  const { text } = await webClient(gateway.port('http')).get('/metrics');
  assert.match(text, 'ferrule_dropped_total{kind="device",name="a \\"b\\" \\\\ é"');
  assert.equal(await run('promtool', ['check', 'metrics'], { input: text }), { code: 0, stdout: '', stderr: '' });
});

test.run();
