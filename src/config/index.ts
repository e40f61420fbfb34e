import { CATALOG } from './catalog.js';
import { configSchemaFor, type Config } from './schema.js';
import { loadYamlFile } from './yaml-file.js';

export type { Config };

/** `onFile` is told of each file that the config's secrets come from, before it is read. */
export function loadConfig(
  file: string,
  environment = process.env,
  catalog = CATALOG,
  onFile?: (file: string) => unknown,
): Config {
  const remedy = 'Write one with `threatweir init`, or name yours with --config.';
  return loadYamlFile(file, configSchemaFor(catalog), remedy, { environment, onFile });
}

/** The name of the cloud account whose usage this deployment reads. */
export const accountOf = ({ cloud }: Config): string => cloud?.account ?? 'default';
