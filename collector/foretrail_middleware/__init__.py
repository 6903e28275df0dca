"""Reports an application's page views to Foretrail."""
