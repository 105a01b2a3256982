from .api.backtest import backtest as backtest
from .api.backtest import residuals as residuals
from .api.blend import blend as blend
from .api.diagnostics import contributions as contributions
from .api.diagnostics import stability as stability
from .api.epidemiology import project_r as project_r
from .api.epidemiology import surges as surges
from .api.forecast import forecast as forecast
from .api.forecast import load_panel as load_panel
from .api.leaderboard import leaderboard as leaderboard
from .api.leaderboard import replay as replay
from .api.submit import check as check
from .api.submit import init as init
from .api.submit import submit as submit
from .api.tune import tune as tune
from .contests.simulate import write_simulated_contest as write_simulated_contest
from .contests.simulate import write_simulated_league as write_simulated_league
from .data.simulate import simulate_outbreak as simulate_outbreak
from .messages import UserError as UserError
from .models.blend import Blend as Blend
from .models.booster import Regressor as Regressor
from .models.ensemble import Ensemble as Ensemble
from .report import write_report as write_report
from .settings import load_settings as load_settings
from .simulated_demo import demo as demo
from .storage.runs import open_run as open_run

def refuse_shadowed_features() -> None: ...
