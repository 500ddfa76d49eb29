import { cells } from './cells';
import { panel } from './panel';
import { requests } from './requests';

export default [requests, cells, panel];
