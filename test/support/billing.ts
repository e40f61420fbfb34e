import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { loadRateCard } from '../../src/billing/rate-card.js';
import { temporaryDirectory } from './backends.js';
import { deploy } from './deployment.js';

export const at = (time) => Date.parse(`${time}Z`) / 1000;
export const whole = (name) => `u/example/${name}`;

export function cardOf(text) {
  const file = join(temporaryDirectory(), 'rates.yaml');
  writeFileSync(file, text);
  return loadRateCard(file);
}

/** Adds the billing commands to a deployment, and `card` if it is given. */
export function withCard(deployment, card) {
  const { config, rows } = deployment;
  const setCard = (content) => {
    config.billing = { rate_card: join(config.data_dir, 'rates.yaml') };
    writeFileSync(config.billing.rate_card, stringify(content));
  };
  if (card) setCard(card);
  return {
    ...deployment,
    setCard,
    report: (month, ...args) => rows('billing', 'report', '--month', month, ...args),
    close: (month) => rows('billing', 'close', '--month', month, '--yes'),
  };
}

/** A deployment of the usage source, for a company with these users, on a service whose clock stands at `now`. */
export async function deployUsage({ now, start, users = [], card, source, cloud, ...more }) {
  const deployment = await deploy(
    { usage: { start, ...source } },
    { cloud: { rate_limits: { management: 1000, usage: 10_000 }, ...cloud }, ...more },
  );
  const { simulator, clock } = deployment;
  clock.freeze(at(now));
  for (const name of users) simulator.management.addUser(name);
  return { ...withCard(deployment, card), usage: simulator.usage, management: simulator.management };
}
