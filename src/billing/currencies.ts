// Currencies and their decimals, by ISO 4217. `Intl` knows the codes, but gives the decimals of everyday use: none for PKR or HUF.

/** The currencies that do not have two decimals. */
const EXCEPTIONS = {
  0: 'BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF',
  3: 'BHD IQD JOD KWD LYD OMR TND',
  4: 'CLF UYW',
};

const DECIMALS = new Map(
  Object.entries(EXCEPTIONS).flatMap(([decimals, codes]) => codes.split(' ').map((code) => [code, Number(decimals)] as const)),
);

export const isCurrency = (code: string): boolean => DECIMALS.has(code) || Intl.supportedValuesOf('currency').includes(code);

export const currencyDecimals = (code: string): number => DECIMALS.get(code) ?? 2;
