import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { z } from 'zod';
import { loadRateCard } from '../../../src/billing/rate-card.js';
import { configSchema } from '../../../src/config/schema.js';
import { temporaryDirectory } from '../../support/backends.js';

/** The rate card's schema is private to its loader. Zod hands it to an error map when a card has an unknown key. */
function rateCardSchema() {
  const file = join(temporaryDirectory(), 'rates.yaml');
  writeFileSync(file, 'currency: USD\nnot_a_key: 1\n');
  let schema;
  z.config({ customError: ({ inst }) => void (schema ??= inst) });
  try {
    expect(() => loadRateCard(file)).toThrow('not_a_key');
  } finally {
    z.config({ customError: undefined });
  }
  return schema;
}

/** A key whose text is tidied first, as `intel.tlp` is, has its choices on the far side of a pipe. */
function addPipedChoices({ zodSchema, jsonSchema }) {
  if (zodSchema.out instanceof z.ZodEnum) jsonSchema.enum = zodSchema.out.options;
}

/** The keys below `path` in a JSON schema, in every form that a section may take, and the choices of those that have any. */
function keysOf({ properties = {}, items, anyOf = [], oneOf = [], enum: choices = [], const: only }, path) {
  return [
    ...[...choices, ...(only === undefined ? [] : [only])].map((choice) => `${path} = ${choice}`),
    ...[...anyOf, ...oneOf].flatMap((form) => keysOf(form, path)),
    ...(items ? keysOf(items, `${path}[]`) : []),
    ...Object.entries(properties).flatMap(([name, child]) => {
      const key = path ? `${path}.${name}` : name;
      return [key, ...keysOf(child, key)];
    }),
  ];
}

/** The keys of the config file and of the rate card. */
export function settingEntries() {
  return Object.entries({ config: configSchema, 'rate-card': rateCardSchema() }).flatMap(([file, schema]) =>
    keysOf(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any', override: addPipedChoices }), '').map(
      (key) => `${file} ${key}`,
    ),
  );
}
