import { cells } from './cells';
import { order } from './order';
import { panel } from './panel';

export default [order, cells, panel];
